"""What a tool call does, whichever assistant's name it goes by."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any, Literal

from compact.history.steps import ToolCall

Kind = Literal[
    "read",
    "edit",
    "write",
    "shell",
    "search",
    "plan",
    "approval",
    "question",
    "skill",
    "agent",
    "poll",
    "stop",
    "other",
]

_NAMES: dict[Kind, str] = {
    "read": "read read_file read_many_files notebookread view",
    "edit": "edit multiedit notebookedit apply_patch patch replace str_replace_based_edit_tool",
    "write": "write write_file",
    "shell": "bash shell shell_command exec exec_command local_shell run_shell_command terminal",
    "search": "grep glob ls find list list_directory grep_search search_file_content search_files",
    "plan": "todowrite todo update_plan write_todos taskcreate taskupdate",
    "approval": "exitplanmode exit_plan_mode plan_exit",
    "question": "askuserquestion request_user_input question ask_user clarify",
    "skill": "skill activate_skill skill_view",
    "poll": "taskoutput bashoutput agentoutputtool tasklist write_stdin wait wait_agent process read_background_output",
    "stop": "killshell killbash taskstop close_agent",
    "agent": "task agent subagent spawn_agent delegate_task",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path", "notebook_path")
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
# Codex's code mode sends JavaScript that calls the real tools.
_SCRIPTED_VALUE = r"""["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"""
_WRAPPERS = (("output", "exit_code"), ("output", "metadata"), ("content", "total_lines"))
"""The key of the text, and one beside it that tells a wrapper from a JSON file that was read."""
_RECALL_TOOL = re.compile(r"compact\w*_recall$")
_RECALL_COMMAND = re.compile(r"\s*compact(-cli)? recall [^;&\n]*")


def is_recall(call: ToolCall) -> bool:
    """Whether it only asks us for dropped text, by our tool or our command."""
    return bool(_RECALL_TOOL.search(call.name) or _RECALL_COMMAND.fullmatch(command_of(call)))


def kind_of(call: ToolCall) -> Kind:
    kind = _KINDS.get(call.name.lower(), "other")
    for value in call.input.values() if kind == "shell" else ():
        if "*** Begin Patch" in str(value):
            return "edit"
    return kind


def paths_of(call: ToolCall) -> tuple[str, ...]:
    """The files that the call names as its subject."""
    named = [path for key in _PATH_KEYS if isinstance(path := call.input.get(key), str) and path]
    if not named and kind_of(call) == "edit":
        named = [path.strip() for value in call.input.values() for path in _PATCHED_FILE.findall(str(value))]
    return tuple(dict.fromkeys(named))


def command_of(call: ToolCall) -> str:
    """The shell command that the call runs, or nothing."""
    if kind_of(call) != "shell":
        return ""
    command = call.input.get("command") or call.input.get("cmd")
    if isinstance(command, list):
        words = [str(word) for word in command]
        return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    if isinstance(command, str):
        return command
    return "; ".join(scripted_strings(str(call.input.get("input", "")), "cmd"))


def arguments_text(call: ToolCall) -> str:
    """Every string in its input."""
    strings, pending = [], list[Any]([call.input])
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            strings.append(value)
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
    return "\n".join(strings)


def printed(result: str) -> str:
    """What a tool printed, without the JSON that Hermes and older versions of Codex put around it."""
    if not result.startswith("{"):
        return result
    try:
        fields, _ = json.JSONDecoder().raw_decode(result)
    except (ValueError, RecursionError):
        return result
    texts = (fields.get(key) for key, beside in _WRAPPERS if beside in fields)
    return next((text.encode(errors="replace").decode() for text in texts if isinstance(text, str)), result)


def scripted_strings(script: str, key: str) -> Iterator[str]:
    """The string literals that a script gives to this key."""
    return map(_unquote, re.findall(rf"\b{key}{_SCRIPTED_VALUE}", script))


def _unquote(literal: str) -> str:
    try:
        return str(json.loads(literal))
    except ValueError:
        return literal[1:-1]
