"""What each real client wrote, damaged. The named cases are those that fuzzing found."""

import inspect
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner

from compact.assistants import adapter_named
from compact.assistants.base import Cursor
from compact.cli import program
from compact.locations import state_dir
from compact.policies import POLICIES
from tests.faults.mutation import mutate
from tests.rigs.program import compact, compact_json
from tests.rigs.recordings import CLIENTS, FIRST_REQUEST, recorded
from tests.rigs.transcripts import Transcript, long_session, tool_use

MUTANTS = 12
USAGE = r'"(?:usage|tokens|total_token_usage|last_token_usage)": ?\{(?:[^{}]|\{[^{}]*\})*\}'
OUTPUT_COUNT = r'("output(?:_tokens)?": ?)(\d+)'


@pytest.fixture(params=CLIENTS)
def transcript(request, tmp_path_factory):
    recorded(request.param, tmp_path_factory)
    path = max(map(Path, adapter_named(request.param).find()), key=lambda path: path.stat().st_size)
    if path.suffix == ".db":
        execute(path, "PRAGMA journal_mode = DELETE")
    return path


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)


def rewrite(path, pattern, replacement, count=0):
    """In the JSON of a transcript or a database."""
    if path.suffix != ".db":
        path.write_text(re.sub(pattern, replacement, path.read_text(), count=count))
        return
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.create_function("changed", 1, lambda text: re.sub(pattern, replacement, text))
        for table, column in (("message", "data"), ("part", "data"), ("session", "title"), ("messages", "content")):
            with suppress(sqlite3.OperationalError):
                limit = (
                    f"AND rowid IN (SELECT rowid FROM {table} WHERE changed({column}) != {column} LIMIT {count or -1})"
                )
                database.execute(f"UPDATE {table} SET {column} = changed({column}) WHERE {column} NOT NULL {limit}")


def use_every_command(policies=("auto",)):
    """A refusal is allowed. A traceback is not, nor a file that a reader gave up on, nor an escape sequence."""
    for command in (
        ("watch", "--once"),
        ("report", "--json"),
        ("report", "last"),
        ("recall", "--grep", "1", "last"),
        ("simulate", "last", *(word for policy in policies for word in ("--policy", policy))),
        ("apply", "last", "--force", "--policy", policies[0]),
        ("epochs", "last"),
        ("undo", "last"),
        ("search", "vendor", "--all"),
    ):
        result = CliRunner().invoke(program, command, catch_exceptions=False, color=True)
        assert not re.search(r"not understood|could not be read|System error|\x1b\]|\x07", result.output), command


def test_no_mutant_breaks_a_command_or_loses_more_than_its_own_record(transcript):
    original, calls = transcript.read_bytes(), compact_json("report")["totals"]["calls"]
    for seed in range(MUTANTS):
        shutil.rmtree(state_dir())
        transcript.write_bytes(original)
        random = Random(seed)
        print(seed, mutate(transcript, random))
        # Hermes keeps one total for all of a session's calls.
        assert transcript.suffix == ".db" or compact_json("report")["totals"]["calls"] >= calls - 1
        use_every_command(random.sample(list(POLICIES), 3))


def test_stripped_usage_is_unknown_not_free(transcript):
    rewrite(transcript, USAGE, '"stripped": 0')
    if transcript.name == "state.db":
        execute(transcript, "DELETE FROM session_model_usage")
        execute(transcript, "UPDATE sessions SET input_tokens = 0, output_tokens = 0, cache_read_tokens = 0")

    totals = compact_json("report")["totals"]
    assert totals["cost_usd"] is None and totals["calls_without_usage"]
    assert "unknown" in compact("report", "last").stdout
    use_every_command()


@pytest.mark.parametrize("count", ["-5", "1" + "0" * 30, "1e308"])
def test_an_absurd_count_reaches_no_total(transcript, count):
    whole = compact_json("report")["totals"]["output_tokens"]
    shutil.rmtree(state_dir())
    rewrite(transcript, OUTPUT_COUNT, rf"\g<1>{count}", count=1)
    if transcript.name == "state.db":
        execute(transcript, f"UPDATE session_model_usage SET output_tokens = {count}")

    totals = compact_json("report")["totals"]
    assert 0 < totals["output_tokens"] <= whole + 5 and totals["calls"]


@pytest.mark.parametrize("spelling", [r"\g<1>\g<2>.0", r'\g<1>"\g<2>"'])
def test_counts_that_another_tool_respelled_give_the_same_totals(transcript, spelling):
    totals = compact_json("report")["totals"]
    shutil.rmtree(state_dir())
    rewrite(transcript, OUTPUT_COUNT, spelling)

    assert compact_json("report")["totals"] == totals


@pytest.mark.parametrize("assistant", ["gemini", "opencode"])
def test_one_damaged_message_in_a_document_costs_no_other(assistant, tmp_path):
    messages = []
    for number, output in enumerate([10, "n/a", 10]):
        tokens = {"input": 100 + number, "output": output}
        reply = {"id": f"reply-{number}", "type": "gemini", "timestamp": "2026-01-01T00:00:00Z", "tokens": tokens}
        entry = {"info": {"role": "assistant"}, "parts": [{"type": "step-finish", "tokens": tokens}]}
        messages.append(reply if assistant == "gemini" else entry)
    head = {"sessionId": "one", "projectHash": "0"} if assistant == "gemini" else {"info": {"id": "ses_one"}}
    (path := tmp_path / "session.json").write_text(json.dumps(head | {"messages": messages}))

    scan = adapter_named(assistant).scan(path, Cursor())
    assert ([call.usage.input_tokens for call in scan.calls], scan.skipped_lines) == ([100, 102], 1)


@pytest.mark.parametrize(("date", "number"), [("0001-01-01", "-1e308"), ("9999-12-31", "1e308")])
def test_an_absurd_time_is_unknown_and_costs_no_call(transcript, date, number):
    calls = compact_json("report")["totals"]["calls"]
    shutil.rmtree(state_dir())
    rewrite(transcript, r'"\d{4}-\d\d-\d\dT', f'"{date}T')
    rewrite(transcript, r'("completed": ?)(\d+)', rf"\g<1>{number}")
    if transcript.name == "state.db":
        execute(transcript, f"UPDATE messages SET timestamp = iif(id % 2, {number}, 'noon')")
        execute(transcript, f"UPDATE session_model_usage SET first_seen = {number}, last_seen = 'noon'")
        execute(transcript, "UPDATE sessions SET cwd = x'ff', model = x'ff'")

    assert compact_json("report")["totals"]["calls"] == calls
    use_every_command()


def test_escape_sequences_and_markup_in_a_title_stay_text(transcript):
    title = "\x1b]0;owned\x07\x1b[2J[/b] [link=x]y <script>z"
    rewrite(transcript, FIRST_REQUEST[:15], lambda _: json.dumps(title)[1:-1])
    if transcript.suffix == ".db":
        execute(
            transcript, f"UPDATE {'sessions' if transcript.name == 'state.db' else 'session'} SET title = '{title}'"
        )

    assert "[/b] [link=x]y <script>z" in compact("epochs", "last").stdout
    use_every_command()


@pytest.mark.parametrize("depth", [100, 300, 490, 700, 900, 970, 1_500, 100_000])
def test_deep_nesting_costs_at_most_its_own_line(depth):
    transcript = long_session(3)
    for _ in range(2):
        call = tool_use("Bash", command="ls", deep="NESTED")
        transcript.assistant(call)
        transcript.result(call, "ok")
        transcript.work(3)
    transcript.assistant(call := tool_use("Bash", command="ls", deep="NESTED"))
    transcript.result(call, "ok")
    rewrite(transcript.path, '"NESTED"', "[" * depth + "]" * depth)

    totals = compact_json("report")["totals"]
    assert totals["calls"] + totals["skipped_lines"] == 13
    use_every_command(list(POLICIES))


def test_nesting_right_at_the_decoders_limit_gives_no_traceback():
    transcript = long_session(2)
    transcript.assistant(call := tool_use("Other", deep="NESTED"))
    transcript.result(call, "ok")
    transcript.work(5)
    template = transcript.path.read_text()
    room = sys.getrecursionlimit() - len(inspect.stack(0))
    for depth in range(room - 60, room):
        transcript.path.write_text(template.replace('"NESTED"', "[" * depth + "]" * depth))
        result = CliRunner().invoke(program, ["apply", "last", "--force", "--dry-run"], catch_exceptions=False)
        assert result.exit_code == 0 or "nested too deeply" in result.stderr


@pytest.mark.parametrize(
    "fields",
    [{}, {"message": "text"}, {"message": {"content": [{"text": "no type"}]}}, {"sourceToolAssistantUUID": {}}],
)
def test_a_record_of_an_odd_shape_is_cut_and_restored_with_the_rest(fields):
    transcript = Transcript()
    transcript.user([{"type": "text", "text": "Fix the parser."}, {"text": "no type"}])
    transcript.work(30)
    transcript.record("assistant", **fields)

    assert compact_json("apply", "last", "--force")["applied"]
    transcript.resume(9_000)
    transcript.work(1)
    compact("undo", "last")
    assert adapter_named("claude").read(transcript.session).compactions == ()


@pytest.mark.timeout(120)
@pytest.mark.parametrize("piece", ["<", "<command-name>", "</command-name><command-args>", " ", "a.", "1"])
def test_repeated_text_takes_no_quadratic_time(piece):
    """On this much text, quadratic time runs into the timeout."""
    text = f"<command-name>{piece * (2_000_000 // len(piece))}!"
    transcript = long_session(1)
    transcript.user(text)
    transcript.assistant(call := tool_use("Bash", command=text))
    transcript.result(call, f"<persisted-output>{text[14:]}", is_error=True)
    transcript.user("Go on.")
    transcript.work(10)

    assert compact_json("watch", "--once")["updated"] == 1
    assert compact_json("apply", "last", "--force")["reason"]
