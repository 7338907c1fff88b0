"""What `doctor` notices when a route has stopped working and nothing has failed."""

import json
import os
import sqlite3
import time
from contextlib import closing

import pytest

from compact.locations import heard_file
from tests.rigs.program import compact, compact_json
from tests.rigs.recordings import CLIENTS, recorded
from tests.rigs.transcripts import Transcript, long_session

DAY = 86_400


def problems():
    return [problem["what"] for problem in compact_json("doctor")["problems"]]


def test_a_transcript_in_a_new_format_is_flagged_and_one_without_an_answer_is_not():
    long_session(1, at=time.time() - DAY)
    Transcript().user('Why is "usage": {} empty?')
    assert problems() == []
    changed = long_session(1).path
    changed.write_text(changed.read_text().replace('"assistant"', '"model_turn"'))
    [problem] = problems()
    assert problem.startswith("Claude Code: 1 recent transcript cannot be read.") and str(changed) in problem


def test_a_fork_that_has_only_copied_calls_is_not_flagged():
    parent, fork = long_session(1), Transcript()
    assert problems() == []
    fork.write(parent.path.read_bytes().replace(parent.id.encode(), fork.id.encode()))
    assert problems() == []


def test_a_database_with_tables_that_we_do_not_know_is_flagged(home):
    (folder := home / ".local/share/opencode").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "opencode.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE turn (data TEXT)")
        database.execute("INSERT INTO turn VALUES (?)", [json.dumps({"tokens": {"input": 812, "output": 9}})])
    assert [problem.startswith("OpenCode: 1 recent transcript cannot be read.") for problem in problems()] == [True]


@pytest.mark.parametrize("name", CLIENTS)
def test_what_a_real_client_wrote_is_not_flagged(name, tmp_path_factory):
    recorded(name, tmp_path_factory)
    assert [problem for problem in problems() if "read" in problem] == []


def test_a_plugin_that_has_fallen_silent_is_flagged_from_the_second_session_on(tmp_path):
    compact("install", "claude")
    heard_file("claude").parent.mkdir(exist_ok=True)
    heard_file("claude").touch()
    for path, days in ((heard_file("claude"), 3), (next(tmp_path.glob("compact/installs/*.json")), 4)):
        os.utime(path, (time.time() - days * DAY,) * 2)
    long_session(1, at=time.time() - 3 * DAY)
    long_session(1, at=time.time() - 2 * DAY)
    assert problems() == []
    long_session(1, at=time.time() - DAY)
    assert ["in which 2 sessions began" in problem for problem in problems()] == [True]
    heard_file("claude").touch()
    assert problems() == []


def cut_and_go_on(is_carried):
    transcript = long_session()
    assert compact_json("apply", transcript.id, "--force")["applied"]
    if is_carried:
        transcript.resume(8_000)
    transcript.user("Go on.")
    transcript.assistant("Done.")
    compact("report")


def test_cuts_that_keep_being_lost_are_flagged_until_they_arrive_again():
    for _ in range(2):
        cut_and_go_on(is_carried=False)
    assert problems() == []
    cut_and_go_on(is_carried=False)
    [problem] = problems()
    assert "3 of the last 3 cuts on the boundary route" in problem and "went on without it" in problem
    for _ in range(3):
        cut_and_go_on(is_carried=True)
    assert problems() == []


def test_the_users_own_undoing_is_no_problem():
    for _ in range(3):
        compact("apply", (session := long_session().id), "--force")
        compact("undo", session)
    assert problems() == []
