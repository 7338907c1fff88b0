"""What is counted after a cut, and what of it is charged to the cut."""

import json

import pytest

from compact.assistants import adapter_named
from compact.history.harm import Break, Signs, harm_in
from compact.history.sessions import Session
from compact.history.steps import History, Message, Step, ToolCall, ToolResult
from compact.sessions.lookup import session_in, source_at

RULE = "Please never edit anything under the vendor folder, in any way."


def text_of(name, numbered=""):
    return "\n".join(f"{numbered.format(n)}line {n} of the module that is called {name}" for n in range(1, 101))


def step(number, name="Read", result="", is_error=False, after=(), **arguments):
    call = ToolCall(f"call-{number}", name, arguments, ToolResult(result, is_error))
    return Step(f"step-{number}", calls=(call,), after=after, at=number + 1)


def reads(*names):
    return [step(n, result=text_of(name, "{}\t"), file_path=name) for n, name in enumerate(names)]


def harm_of(steps, *breaks):
    return harm_in(History(Session("claude", "s", ""), (Message("user", RULE),), tuple(steps)), breaks)


def test_dropped_text_is_known_again_whichever_tool_fetches_it():
    steps = [
        *reads("a", "b", "c"),
        step(3, "Bash", text_of("a"), command="cat a"),
        step(4, "Grep", text_of("b", "src/b.py:{}:"), pattern="line"),
        step(5, result=text_of("c"), file_path="c"),
        step(6, result=text_of("a"), file_path="a"),
    ]
    [cut] = harm_of(steps, Break(3, 2, "", "cut")).aftermaths
    assert [(charge.call_ids, charge.is_whole_step) for charge in cut.charges] == [
        (("call-3",), True),
        (("call-4",), True),
    ]
    assert cut.signs.repeated_tokens == 2 * cut.signs.refetched_tokens > 0


@pytest.mark.parametrize(
    "again",
    [
        *(text_of("a", lead) for lead in ("src/a.py:", "src/a.py-{}-", "{}-", "+", "-", "  Line {}: ", "L{}: ")),
        json.dumps({"content": text_of("a", "{}|"), "total_lines": 100}),
        json.dumps({"output": text_of("a"), "exit_code": 0}),
    ],
    ids=lambda text: text[:12],
)
def test_dropped_text_is_known_again_in_a_search_a_diff_or_json(again):
    first = json.dumps({"content": text_of("a", "{}|"), "total_lines": 100})
    [cut] = harm_of([step(0, result=first), step(1), step(2, "other", again)], Break(2, 1, "", "cut")).aftermaths
    assert cut.signs.refetched_tokens > 1_000


def test_text_that_the_block_kept_or_an_undo_restored_was_not_dropped():
    steps = reads("a", "b", "c", "a", "d", "b")
    harm = harm_of(steps, Break(3, 2, text_of("a", "  "), "cut"), Break(5, 0, "", is_undo=True))
    assert [(cut.signs.refetched_tokens, cut.charges) for cut in harm.aftermaths] == [(0, [])]


def test_an_agent_that_always_reads_twice_is_not_charged_for_its_habit():
    steps = reads("a", "a", "b", "b", "c", "c", "d", "e", "f", "a")
    [cut] = harm_of(steps, Break(6, 5, "", "cut")).aftermaths
    assert cut.signs.refetched_tokens and not cut.charges


def test_what_the_assistants_own_compaction_dropped_is_not_charged_to_our_cut():
    native, ours = harm_of(reads("a", "b", "c", "d", "a"), Break(2, 2, ""), Break(4, 3, "", "cut")).aftermaths
    assert not (native.charges or ours.charges)


def test_recalls_failed_edits_repeated_commands_and_restated_requests_are_counted():
    again = (Message("user", "Again: never edit anything under the vendor folder!"), Message("user", "Go on."))
    steps = [
        step(0, "Bash", command="make test"),
        step(1, "Bash", command="ls"),
        step(2, "mcp__plugin_compact_compact__recall", ref="0123456789"),
        step(3, "Bash", command="make test", after=again),
        step(4, "Edit", "No match.", True, file_path="a"),
        step(5, "Bash", command="make test"),
    ]
    [cut] = harm_of(steps, Break(2, 1, "", "cut")).aftermaths
    assert cut.signs == Signs(4, recalls=1, failed_edits=1, repeated_commands=1, restatements=1)


def test_text_is_repeated_several_times_as_often_after_the_corpuss_own_compactions(shared):
    after, elsewhere = Signs(), Signs()
    for path in (shared / "corpus/claude/projects").glob("*/*.jsonl"):
        if b'"compact_boundary"' in path.read_bytes():
            history = adapter_named("claude").read(session_in(source_at(path)))
            harm = harm_in(history, [Break(c.before_step, c.first_kept, c.summary) for c in history.compactions])
            after, elsewhere = sum((cut.signs for cut in harm.aftermaths), after), elsewhere + harm.elsewhere
    assert 200 < after.repeated_tokens / after.calls < 500
    assert 50 < elsewhere.repeated_tokens / elsewhere.calls < 110
