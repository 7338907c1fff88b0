import time
from datetime import datetime

import pytest

from compact.history.typed_times import moment_named
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import Transcript, long_session, usage

SATURDAY_NOON = datetime(2026, 4, 4, 12)


def test_filters_that_match_nothing_are_named_instead_of_the_folders(tmp_path):
    assert "Looked in" in compact("report", "--since", "2999-01-01").stdout
    long_session(steps=2)
    said = compact("report", "--since", "2999-01-01", "--project", tmp_path).stdout
    assert f"No calls were made in {tmp_path} since 2999-01-01." in said


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("24h", "2026-04-03 12:00"),
        (" 2 Days ago", "2026-04-02 12:00"),
        ("90min", "2026-04-04 10:30"),
        ("Today", "2026-04-04 00:00"),
        ("mon", "2026-03-30 00:00"),
        ("last saturday", "2026-03-28 00:00"),
        ("13:00", "2026-04-03 13:00"),
        ("20260331", "2026-03-31 00:00"),
        ("2026/3/1", "2026-03-01 00:00"),
        ("2026年3月1日", "2026-03-01 00:00"),
        ("2026-03-31 14:00", "2026-03-31 14:00"),
        ("Dec 24", "2025-12-24 00:00"),
    ],
)
def test_since_reads_a_moment_as_people_type_it(typed, meant):
    assert moment_named(typed, SATURDAY_NOON).timestamp() == datetime.fromisoformat(meant).timestamp()


@pytest.mark.parametrize("typed", ["3m", "1/2/2026", "soon", "", "9" * 30 + "d", "2026-02-30"])
def test_since_refuses_what_it_would_have_to_guess(typed):
    assert "Invalid value for '--since'" in compact("report", "--since", typed, status=2).output


@pytest.mark.parametrize("typed", ["0001-01-01", "1970-01-01", "9999-12-31 23:59", "2000y"])
def test_since_takes_the_ends_of_the_calendar(typed):
    long_session(steps=2)
    assert compact_json("report", "--since", typed)["totals"]["calls"] == (0 if typed.startswith("9") else 3)
    compact("report", "--since", typed)


def test_since_splits_a_session_between_two_calls():
    transcript = Transcript(at=time.time() - 7_200)
    transcript.user("Go.")
    transcript.assistant("Early.", used=usage(8_000))
    transcript.at += 7_000
    transcript.assistant("Late.", used=usage(9_000, read=7_000))

    for session in ([], [transcript.path]):
        totals = compact_json("report", *session, "--since", "1h")["totals"]
        assert (totals["calls"], totals["cache_read_tokens"]) == (1, 7_000)
    assert compact_json("report")["totals"]["calls"] == 2
