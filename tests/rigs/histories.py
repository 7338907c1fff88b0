"""Small made-up histories."""

from compact.history.sessions import Session
from compact.history.steps import History, Message, Step, ToolCall, ToolResult


def tool(name, result="ok", *, error=False, id="call", **arguments):
    return ToolCall(id, name, arguments, ToolResult(result, error))


def step(number, *calls, text="", user=None, **fields):
    after = (Message("user", user),) if user else ()
    return Step(f"msg_{number}", text=text, calls=calls, after=after, **fields)


def history(*steps, request="Fix the parser.", cwd="/projects/app", id="session-1"):
    return History(Session("claude", id, "", cwd=cwd), (Message("user", request),), steps)
