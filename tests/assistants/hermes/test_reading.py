import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.assistants.base import Cursor
from compact.assistants.hermes import ADAPTER, home_dir
from compact.history.cuts import mark
from tests.rigs.openai import OpenAI
from tests.rigs.plugged import Hermes
from tests.rigs.scripted import run, say

SUMMARY = "[CONTEXT COMPACTION — REFERENCE ONLY] So far."
STEER = "\n\n[OUT-OF-BAND USER MESSAGE — a direct message]\nUse tabs.\n[/OUT-OF-BAND USER MESSAGE]"


class State:
    """A database as versions without totals by model wrote it."""

    def __init__(self):
        self.path = home_dir() / "state.db"
        self.path.parent.mkdir(exist_ok=True)
        self.path.unlink(missing_ok=True)
        self.execute(
            "CREATE TABLE sessions (id, parent_session_id, started_at DEFAULT 1, ended_at, end_reason, model, "
            "input_tokens, output_tokens, api_call_count)"
        )
        self.execute(
            "CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_calls, tool_call_id, "
            "tool_name, timestamp, active DEFAULT 1, compacted DEFAULT 0)"
        )
        self.execute("INSERT INTO sessions (id) VALUES ('s1')")

    def execute(self, statement, *rows):
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.executemany(statement, rows) if rows else database.execute(statement)

    def write(self, *messages, session="s1"):
        columns = "session_id, role, content, tool_calls, tool_call_id, tool_name, timestamp"
        statement = f"INSERT INTO messages ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)"
        self.execute(statement, *((session, *message, *[None] * 4)[:7] for message in messages))
        self.execute("UPDATE messages SET timestamp = id WHERE timestamp IS NULL")

    def rewrite(self, *messages):
        self.execute("UPDATE messages SET active = 0, compacted = 1")
        self.write(*messages)

    def history(self, **options):
        return ADAPTER.read(ADAPTER.scan(self.path, Cursor()).sessions[0], **options)


def step(number, result="{}", tool="terminal"):
    calls = [{"id": f"call_{number}", "function": {"name": tool, "arguments": '{"command": "ls"}'}}]
    return [("assistant", f"step {number}", json.dumps(calls)), ("tool", result, None, f"call_{number}", tool)]


def timed(message, at):
    """Our own copies keep their times."""
    return (*(*message, None, None, None)[:5], at)


def outline(history):
    return [[step.text, *(message.text for message in step.after)] for step in history.steps]


def test_totals_are_exact_and_a_call_that_was_the_only_new_one_is_too():
    state = State()
    state.execute("UPDATE sessions SET input_tokens = 1000, output_tokens = 31, api_call_count = 3")
    early = ADAPTER.scan(state.path, Cursor())
    assert [(c.usage.input_tokens, c.usage.output_tokens) for c in early.calls] == [(333, 10), (333, 10), (334, 11)]
    state.execute("UPDATE sessions SET input_tokens = 1700, output_tokens = 40, api_call_count = 4")
    late = ADAPTER.scan(state.path, early.cursor)
    assert [(c.usage.input_tokens, c.usage.output_tokens) for c in late.calls] == [(700, 9)]
    assert len({call.key for call in early.calls + late.calls}) == 4
    assert not ADAPTER.scan(state.path, late.cursor).sessions


@given(st.lists(st.tuples(st.lists(st.booleans(), min_size=2, max_size=4), st.integers(0, 2)), min_size=1, max_size=4))
def test_after_any_cuts_and_undos_each_step_is_read_once(rounds):
    state, request, steps, cuts = State(), timed(("user", "Go on"), 0.5), [], []
    state.write(request)
    for number, (with_tools, choice) in enumerate(rounds):
        for has_tool in with_tools:
            answer, following = step(len(steps)) if has_tool else [("assistant", "Done."), ("user", "Go on")]
            steps.append([timed(answer, 1000 + len(steps)), following])
            state.write(*steps[-1])
        cuts = cuts[:-1] if cuts and not choice else [*cuts, (f"{number:012x}", len(steps) - 1)]
        blocks, first_kept = ([("user", f"Blocks\n{mark(cuts[-1][0])}")], cuts[-1][1]) if cuts else ([], 0)
        state.rewrite(request, *blocks, *(row for rows in steps[first_kept:] for row in rows))
    history = state.history()
    assert outline(history) == [[text for role, text, *_ in rows if role != "tool"] for rows in steps]
    assert [(compaction.cut_id, compaction.first_kept) for compaction in history.compactions] == cuts


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_its_own_compaction_is_listed_and_its_copies_are_not(role):
    state, request = State(), ("user", "Start")
    state.write(request, *step(1), *step(2), ("user", "Next"), *step(3))
    state.rewrite(request, *step(1, "pruned"), (role, SUMMARY), ("user", "Next"), *step(3))
    state.write(*step(4))
    history = state.history()
    assert outline(history) == [["step 1"], ["step 2", "Next"], ["step 3"], ["step 4"]]
    assert history.steps[0].calls[0].result.text == "{}"
    assert [(c.before_step, c.first_kept, c.summary) for c in history.compactions] == [(3, 2, SUMMARY)]
    assert len(ADAPTER.scan(state.path, Cursor()).compactions) == 1


def test_a_conversation_that_went_on_under_a_new_id_is_one_session():
    state = State()
    state.write(("user", "Start"), *step(1), *step(2))
    state.execute("UPDATE sessions SET end_reason = 'compression', ended_at = 6")
    state.execute("INSERT INTO sessions (id, parent_session_id, started_at) VALUES ('s2', 's1', 7), ('sub', 's1', 3)")
    state.write(("user", SUMMARY), *step(2), *step(3), session="s2")
    state.write(("user", "Look"), session="sub")
    sessions = {session.id: session for session in ADAPTER.scan(state.path, Cursor()).sessions}
    assert {session.id: session.parent_id for session in sessions.values()} == {"s1": "", "sub": "s1"}
    assert outline(ADAPTER.read(sessions["s1"])) == [["step 1"], ["step 2"], ["step 3"]]
    assert ADAPTER.read(sessions["sub"]).opening[0].origin == "agent"


def test_rewound_rows_are_not_on_the_branch():
    state = State()
    state.write(("user", "Start"), *step(1), *step(2))
    state.execute("UPDATE messages SET active = 0 WHERE id > 3")
    assert (len(state.history().steps), len(state.history(every_branch=True).steps)) == (1, 2)


def test_only_what_was_typed_is_the_users():
    state = State()
    state.write(("user", "Start"), *step(1, "{}" + STEER), *step(2, "{}" + STEER, "mcp_x"), ("user", "[System: Go]"))
    said = [(message.origin, message.text) for step in state.history().steps for message in step.after]
    assert said == [("user", "Use tabs."), ("harness", "[System: Go]")]


def test_an_answer_to_a_question_is_the_users():
    state, answer = State(), json.dumps({"question": "Which?", "user_response": "别动 vendor"})
    state.write(("user", "Start"), *step(1, answer + STEER, "clarify"), *step(2, answer, "mcp_x"))
    said = [message.text for step in state.history().steps for message in step.after if message.origin == "user"]
    assert said == ["Answer to question 1: 别动 vendor", "Use tabs."]


def test_its_variable_moves_the_home_and_backups_are_left_out(monkeypatch, tmp_path):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "h"))
    paths = [tmp_path / "h" / folder / "state.db" for folder in ("", "profiles/work", "state-snapshots/1")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch()
    assert list(ADAPTER.find()) == list(filter(ADAPTER.is_transcript, map(str, paths))) == list(map(str, paths[:2]))


def test_the_real_database_with_a_compaction():
    with OpenAI() as provider:
        replies = [run(f"echo {number}; seq 3000") for number in range(14)]
        turn = Hermes(provider).ask("Count", *replies, run("false", prompt_tokens=190_000), say("Counted."))
    scan = ADAPTER.scan(home_dir() / "state.db", Cursor())
    assert len(scan.calls) == sum(not request.rejection for request in provider.requests)
    assert sum(c.usage.total_tokens for c in scan.calls) == sum(
        request.prompt_tokens + request.output_tokens for request in provider.requests
    )
    history = ADAPTER.read(next(session for session in scan.sessions if session.id == turn.session_id))
    assert [len(step.calls) for step in history.steps] == [1] * 15 + [0]
    assert history.steps[14].calls[0].result.is_error
    (compaction,) = history.compactions
    sent = [step.calls[0].id in turn.requests[-1].text for step in history.steps[:15]]
    assert sent[compaction.first_kept - 1 :] == [False] + [True] * (15 - compaction.first_kept)


def test_later_versions_mark_who_spoke_and_a_reset_starts_no_subagent():
    state = State()
    state.execute("ALTER TABLE messages ADD COLUMN display_kind")
    state.execute("ALTER TABLE sessions ADD COLUMN model_config")
    state.execute("""UPDATE sessions SET parent_session_id = 's0', model_config = '{"_reset_from": "s0"}'""")
    state.execute("INSERT INTO sessions (id) VALUES ('s0')")
    state.write(("user", "Start"), *step(1), ("user", STEER.lstrip()), ("user", "The job is done."))
    state.execute("UPDATE messages SET display_kind = ? WHERE id = ?", ("steer", 4), ("internal_notification", 5))
    said = [(message.origin, message.text) for message in state.history().steps[0].after]
    assert said == [("user", "Use tabs."), ("harness", "The job is done.")]


@pytest.mark.parametrize("every_branch", [False, True])
def test_a_tail_whose_originals_are_flagged_as_taken_back_is_read_once(every_branch):
    state, tail = State(), [("user", "Use tabs."), *step(3)]
    state.execute("ALTER TABLE messages ADD COLUMN message_uid")
    state.write(("user", "Start"), *step(1), *step(2), *tail)
    state.rewrite(("user", SUMMARY), *tail)
    state.execute("UPDATE messages SET compacted = 0 WHERE id > 5")
    state.execute("UPDATE messages SET message_uid = iif(id > 9, id - 4, id)")
    history = state.history(every_branch=every_branch)
    assert [[said.text for said in step.after] for step in history.steps] == [[], ["Use tabs."], []]
    assert [(compaction.before_step, compaction.first_kept) for compaction in history.compactions] == [(3, 2)]
