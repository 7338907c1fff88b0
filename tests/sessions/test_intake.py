import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.assistants import jsonl
from compact.sessions import intake
from compact.workspace import open_workspace
from tests.rigs.program import COMMAND, compact, compact_json
from tests.rigs.transcripts import Transcript, long_session, usage

COUNTERS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def totals(*arguments):
    found = compact_json("report", *arguments)["totals"]
    return {key: found[key] for key in ("calls", *COUNTERS, "skipped_lines")}


@pytest.mark.parametrize("in_processes", [False, True])
def test_totals_on_the_corpus_equal_the_independent_count(shared, monkeypatch, in_processes):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(shared / "corpus/claude"))
    monkeypatch.setenv("CODEX_HOME", str(shared / "corpus/codex"))
    monkeypatch.setattr(intake, "_WORTH_PROCESSES_BYTES", 0 if in_processes else 2**60)
    expected = json.loads(subprocess.check_output([sys.executable, shared / "tools/stats.py", shared / "corpus"]))
    for assistant in ("claude", "codex"):
        counted = {"calls": expected[assistant]["model_calls"]} | {key: expected[assistant][key] for key in COUNTERS}
        assert totals("--assistant", assistant) == counted | {"skipped_lines": 0}


@given(data=st.data())
def test_a_file_that_arrives_in_any_pieces_gives_the_same_totals(tmp_path_factory, monkeypatch, data):
    home = tmp_path_factory.mktemp("pieces")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("COMPACT_HOME", str(home / "state"))
    transcript = Transcript()
    transcript.user("Count the 🙂.")
    for number in range(3):
        transcript.assistant("Part one.", id=f"msg_{number}", used=usage(1_000, output=1))
        transcript.assistant("Part two.", id=f"msg_{number}", used=usage(1_000, output=70))
    whole = transcript.path.read_bytes()
    transcript.path.write_bytes(b"")
    ends = sorted(data.draw(st.sets(st.integers(0, len(whole)), max_size=8)))
    with open_workspace() as workspace:
        for start, end in zip([0, *ends], [*ends, len(whole)], strict=True):
            transcript.write(whole[start:end])
            intake.catch_up(workspace)
        assert [call.usage.output_tokens for call in workspace.ledger.sessions.calls(transcript.session)] == [70] * 3
        assert not workspace.ledger.transcripts.skipped_lines()


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n  \n"),
        lambda data: data.rstrip(b"\n"),
        lambda data: data.replace(b"Look.", b"Look \xff."),
        lambda data: data.replace(b"Look.", rb"Look \ud83d"),
        lambda data: data.replace(b"Look.", "Look \u2028 \x85".encode()),
        lambda data: data.replace(b"Look.", b"Look \x00"),
        lambda data: data.replace(b"Fix the", rb"\ud83d Fix the"),
        lambda data: data.replace(b'"isSidechain"', b'"cost": NaN, "isSidechain"'),
    ],
)
def test_odd_bytes_lose_no_call(change):
    transcript = long_session(6)
    transcript.path.write_bytes(change(transcript.path.read_bytes()))

    assert (totals()["calls"], totals()["skipped_lines"]) == (7, 0)
    assert compact_json("apply", "last", "--policy", "cliff", "--force")["applied"]


@pytest.mark.parametrize("line", [b"not json", b"[1, 2]", b"null", b'{"type": 5}', b"[" * 200_000, b'{"a":' * 200_000])
def test_a_bad_line_is_skipped_counted_and_reported(line):
    transcript = long_session(1)
    transcript.write(line + b"\n")
    transcript.assistant("After.")

    assert "Skipped 1 unreadable line" in compact("report").stderr
    assert (totals()["calls"], totals()["skipped_lines"]) == (3, 1)


def test_a_line_over_the_limit_is_skipped(monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 1_000_000)
    transcript = long_session(1)
    transcript.assistant("x" * 3_500_000)
    transcript.assistant("After.")

    assert (totals()["calls"], totals()["skipped_lines"]) == (3, 1)


@pytest.mark.parametrize("tokens", [-5, 2**70, 1.5, "many"])
def test_impossible_usage_is_a_bad_line(tokens):
    transcript = long_session(1)
    transcript.assistant("Odd.", used={"input_tokens": tokens})

    assert (totals()["calls"], totals()["skipped_lines"]) == (2, 1)


def test_a_replaced_file_is_read_again_and_nothing_doubles():
    transcript = long_session(2)
    assert totals()["calls"] == 3
    old = transcript.path.read_bytes()
    transcript.path.write_bytes(b"")
    transcript.work(4)
    transcript.write(old)

    assert totals()["calls"] == 7


def test_the_ledger_outlives_a_deleted_transcript():
    transcript = long_session(2)
    before = totals()
    transcript.path.unlink()

    assert totals() == before == totals(transcript.id)
    assert "transcript is gone" in compact("epochs", transcript.id).output
    assert "is gone" in compact("apply", transcript.id, "--force", status=1).output


def test_a_transcript_anywhere_is_found_by_its_path(tmp_path):
    transcript = long_session(2, folder=tmp_path / "saved")

    assert totals(Path("saved") / transcript.path.name)["calls"] == 3


def test_processes_that_start_together_count_each_call_once():
    for _ in range(20):
        long_session(5)
    runs = [subprocess.Popen([*COMMAND, "report", "--json"], stdout=subprocess.PIPE) for _ in range(5)]

    assert [json.loads(run.communicate()[0])["totals"]["calls"] for run in runs] == [120] * 5
