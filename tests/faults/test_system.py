"""The disk, the permissions and the kernel refuse; state is damaged; odd things lie under a root."""

import json
import os
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from compact.assistants import adapters
from compact.locations import ledger_file, state_dir
from compact.watch import follower
from tests.faults.confinement import bound_by_permissions, namespace, overwrite_ledger, run, small_disk
from tests.hooks.sessions import configure
from tests.rigs.program import Watch, compact, compact_json, wait_until
from tests.rigs.transcripts import Transcript, long_session

pytestmark = pytest.mark.slow
CLIFF = ("--policy", "cliff", "--threshold", "20000")
LAST_WEEK = time.time() - 7 * 86_400


def calls(**options):
    return json.loads(run("report", "--json", **options).stdout)["totals"]["calls"]


def shown_calls(watch, transcript):
    texts = [event["text"] for event in watch.events("call") if event["session"] == transcript.id]
    return int(texts[-1].partition(",")[0]) if texts else 0


def test_watch_waits_for_room_on_a_full_disk_and_then_loses_nothing(tmp_path):
    transcript = long_session(2)
    with small_disk(state_dir()) as disk, Watch(tmp_path, "--policy", "none", prefix=disk.prefix) as watch:
        disk.fill()
        transcript.work(2_000, chars=6)
        assert "disk" in watch.wait_for("warning")["text"]
        assert "disk" in run("report", prefix=disk.prefix, status=1).stderr

        disk.make_room()
        watch.wait_for("watching", 2)
        transcript.assistant("Done.")
        wait_until(lambda: shown_calls(watch, transcript) == 2_004 or watch.process.poll())
        assert calls(prefix=disk.prefix) == 2_004
        assert not list(disk.folder.glob("*.damaged-*"))


def test_with_no_room_for_our_state_nothing_is_cut_or_half_written():
    transcript = long_session()
    before = transcript.path.read_bytes()
    with small_disk(state_dir()) as disk:
        run("wiki", "add", "The parser needs a trailing newline.", prefix=disk.prefix)
        disk.fill()
        for command in (("apply", "last", "--force"), ("watch", "--once"), ("wiki", "add", "The lexer is slow.")):
            refusal = run(*command, prefix=disk.prefix, status=1).stderr
            assert "disk" in refusal or "No space left" in refusal
        assert "trailing newline" in run("search", "parser", prefix=disk.prefix).stdout
        assert transcript.path.read_bytes() == before

        disk.make_room()
        assert calls(prefix=disk.prefix) == 31
        run("wiki", "lint", prefix=disk.prefix)


def test_a_transcript_on_a_full_disk_is_not_appended_to(home):
    with small_disk(home / ".claude") as disk:
        transcript = long_session(folder=disk.folder / "projects/app")
        before = transcript.path.read_bytes()
        disk.fill()
        assert "is full" in run("apply", "last", *CLIFF, prefix=disk.prefix, status=1).stderr
        assert transcript.path.read_bytes() == before

        disk.make_room()
        assert json.loads(run("apply", "last", *CLIFF, "--json", prefix=disk.prefix).stdout)["applied"]


def test_read_only_transcripts_are_observed_and_unreadable_ones_are_named(tmp_path):
    prefix, locked, secret = bound_by_permissions(), long_session(), long_session(1)
    secret.path.chmod(0)
    with Watch(tmp_path, *CLIFF, prefix=prefix) as watch, locked.path.open("ab", buffering=0) as client:
        locked.path.chmod(0o400)
        locked.path.parent.chmod(0o500)
        locked.write = lambda record: client.write(json.dumps(record).encode() + b"\n")
        locked.assistant("More.")
        assert "Permission denied" in watch.wait_for("no cut")["text"]

    report = run("report", "--json", prefix=prefix)
    assert json.loads(report.stdout)["totals"]["calls"] == 32 and secret.id in report.stderr
    secret.path.chmod(0o600)
    assert calls(prefix=prefix) == 34


@pytest.mark.parametrize("is_new", [True, False])
def test_a_read_only_state_folder_is_named_with_a_cure_and_left_whole(is_new):
    prefix, transcript = bound_by_permissions(), long_session()
    state_dir().mkdir() if is_new else compact("watch", "--once")
    transcript.assistant("More.")
    before = transcript.path.read_bytes()
    subprocess.run(["chmod", "-R", "a-w", state_dir()], check=True)

    for command in (("report",), ("apply", "last", "--force"), ("watch", "--plain")):
        assert "COMPACT_HOME" in run(*command, prefix=prefix, status=1).stderr
    assert transcript.path.read_bytes() == before
    subprocess.run(["chmod", "-R", "u+w", state_dir()], check=True)
    assert calls() == 32 and not list(state_dir().glob("*.damaged-*"))


@pytest.mark.parametrize("found_by", ["watch", "another command"])
def test_a_ledger_that_is_damaged_under_watch_is_set_aside_once(tmp_path, found_by):
    transcript = long_session(2)
    with Watch(tmp_path, "--policy", "none") as watch:
        overwrite_ledger()
        if found_by == "another command":
            assert calls() == 3
        transcript.assistant("More.")
        watch.wait_for("watching", 2)
        transcript.assistant("And more.")
        wait_until(lambda: shown_calls(watch, transcript) == 5)
        assert calls() == 5

    [kept] = [path for path in state_dir().glob("ledger.db.damaged-*") if not path.name.endswith(("-wal", "-shm"))]
    assert b"damagedamage" in kept.read_bytes()


def test_watch_goes_on_when_its_state_is_deleted(tmp_path):
    transcript = long_session(2)
    with Watch(tmp_path, "--policy", "none") as watch:
        state_dir().rename(tmp_path / "bin")
        transcript.assistant("More.")
        watch.wait_for("watching", 2)
        transcript.assistant("And more.")
        wait_until(lambda: shown_calls(watch, transcript) == 5)


@pytest.mark.parametrize("statement", ["UPDATE transcripts SET cursor = x'c1'", "UPDATE derived SET value = x'c1'",
    "UPDATE cuts SET record = '{'", "UPDATE sessions SET title = CAST(x'ff' AS TEXT)"])  # fmt: skip
def test_damage_that_sqlite_does_not_notice_is_no_dead_end(statement):
    transcript = long_session()
    compact("apply", "last", *CLIFF)
    compact("report")
    with closing(sqlite3.connect(ledger_file(), isolation_level=None)) as ledger:
        ledger.execute(statement)
    transcript.assistant("More.")

    assert compact_json("report")["totals"]["calls"] == 32


def test_a_search_index_that_is_damaged_under_watch_costs_no_finding(tmp_path):
    transcript = Transcript(cwd=tmp_path)
    with Watch(tmp_path, "--policy", "none") as watch:
        for number, rule in enumerate(["Never edit the vendor folder.", "Always run the linter before a commit."], 1):
            transcript.user(rule)
            transcript.assistant("Understood.")
            watch.wait_for("learned", 2 * number)  # The finding, and that it is a rule.
            indexes = [*state_dir().rglob("index-*.db"), *state_dir().rglob("index-*.db-wal")]
            for index in indexes:
                index.write_bytes(b"damage" * 10_000)
            assert indexes
        assert not watch.events("warning")

    assert len(compact_json("search", "vendor linter", "--label", "rule")) == 2
    assert list(state_dir().rglob("index-*.db.damaged-*"))


def test_a_config_file_that_breaks_under_watch_does_not_stop_it(tmp_path):
    transcript = long_session(2)
    with Watch(tmp_path, "--policy", "none") as watch:
        configure("policy = ")
        transcript.assistant("More.")
        assert "config.toml" in watch.wait_for("warning")["text"]
        configure("")
        watch.wait_for("watching", 2)
        transcript.assistant("And more.")
        wait_until(lambda: shown_calls(watch, transcript) == 5)


@pytest.mark.parametrize("limit", ["max_inotify_instances=0", "max_inotify_watches=1", "max_inotify_watches=2"])
def test_at_inotifys_limit_new_lines_are_still_seen_soon(tmp_path, home, limit):
    """Two watches are enough at the start, and too few for a new project's folder."""
    name, value = limit.split("=")
    old = long_session(1)
    with (
        namespace('echo "$1" > "/proc/sys/user/$2"', value, name) as (prefix, _),
        Watch(tmp_path, "--policy", "none", prefix=prefix) as watch,
    ):
        new = long_session(1, folder=home / ".claude/projects/new")
        for count in (3, 4):
            for transcript in (old, new):
                transcript.assistant("More.")
            wait_until(
                lambda count=count: shown_calls(watch, old) == shown_calls(watch, new) == count,
                seconds=follower.SAFETY_SCAN_SECONDS / 3,
            )


def test_pipes_loops_and_odd_names_under_the_roots_stop_nothing(tmp_path, home):
    transcript = long_session(2, at=LAST_WEEK)
    names = ["pipe.jsonl", "chats/session-pipe.json", "chats/session-pipe.jsonl", "opencode.db", "state.db"]
    for root in [root for adapter in adapters() for root in adapter.roots()] + [home / ".claude/sessions"]:
        (root / "chats").mkdir(parents=True, exist_ok=True)
        for name in [*names, "1.json"]:
            os.mkfifo(root / name)
        (root / "folder.jsonl").mkdir()
        (root / "up").symlink_to(root.parent)
        (root / "loop.jsonl").symlink_to("loop.jsonl")
        (root / "gone.jsonl").symlink_to("nowhere")
        (root / "endless.jsonl").symlink_to("/dev/zero")

    with Watch(tmp_path, "--policy", "none") as watch:
        transcript.at = None
        transcript.assistant("More.")
        watch.wait_for("no cut")
    assert calls() == 4
    assert "no file" in run("report", transcript.path.parents[1] / "pipe.jsonl", status=1).stderr


def test_a_name_that_is_not_utf8_is_reported_and_stops_nothing(tmp_path):
    transcript = long_session(2)
    odd = transcript.path.with_name(os.fsdecode(b"caf\xe9.jsonl"))
    try:
        long_session(1).path.rename(odd)
    except OSError:
        pytest.skip("this file system allows only UTF-8 names")

    with Watch(tmp_path, "--policy", "none") as watch:
        transcript.assistant("More.")
        wait_until(lambda: shown_calls(watch, transcript) == 4)
    assert "not UTF-8" in run("report").stderr
    assert "not UTF-8" in run("epochs", odd, status=1).stderr
    assert "not UTF-8 text" in run("epochs", odd.stem, status=1).stderr
    run("recall", "--grep", odd.stem, "last", status=1)
    run("search", odd.stem)
    run("wiki", "add", f"The file {odd.name} is odd.")
