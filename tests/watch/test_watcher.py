import json
import os
import shutil
import threading
import time

from watchdog.observers import Observer

from compact.watch.events import Changed, Loaded
from compact.watch.watcher import Watcher
from tests.rigs.program import Watch, compact, compact_json, wait_until
from tests.rigs.transcripts import Transcript, long_session

CLIFF = ("--policy", "cliff", "--threshold", "20000")


def cuts_in(transcript):
    return transcript.path.read_text().count("compact_boundary")


def opened(transcript, home):
    """Lists the session as open in this process. Removing the entry ends it."""
    entry = home / ".claude" / "sessions" / f"{os.getpid()}.json"
    entry.parent.mkdir(parents=True, exist_ok=True)
    entry.write_text(json.dumps({"pid": os.getpid(), "sessionId": transcript.id}))
    return entry


def test_only_sessions_that_were_active_are_cut(tmp_path):
    old = long_session()
    with Watch(tmp_path, *CLIFF) as watch:
        restored = long_session(at=time.time() - 9_000, folder=tmp_path / "backup")
        restored.path = shutil.move(restored.path, old.path.with_name(restored.path.name))
        active = long_session()
        assert watch.wait_for("cut")["session"] == active.id

    assert [cuts_in(transcript) for transcript in (old, restored, active)] == [0, 0, 1]


def test_two_watchers_cut_once(tmp_path):
    with Watch(tmp_path, *CLIFF) as one, Watch(tmp_path, *CLIFF) as other:
        transcript = long_session()
        wait_until(lambda: one.events("no cut") or other.events("no cut"))

    assert cuts_in(transcript) == 1


def test_an_open_session_is_cut_only_once_it_ends(tmp_path, home):
    transcript = long_session(at=time.time() - 1_000)
    entry = opened(transcript, home)
    with Watch(tmp_path, *CLIFF) as watch:
        assert "has this session open" in watch.wait_for("no cut")["text"]
        assert cuts_in(transcript) == 0
        entry.unlink()
        watch.wait_for("cut")


def test_a_client_that_does_not_list_itself_is_waited_for_until_its_cache_expires(tmp_path):
    transcript = long_session(at=time.time() - 2_000, version="2.0.55")
    with Watch(tmp_path, *CLIFF) as watch:
        transcript.at = time.time() - 297
        transcript.assistant("One more.")
        assert watch.wait_for("cut")["at"] >= transcript.at + 300


def test_observing_says_what_it_would_do_and_cuts_nothing(tmp_path):
    with Watch(tmp_path, *CLIFF, "--observe") as watch:
        transcript = long_session()
        assert "would cut" in watch.wait_for("no cut")["text"]

    assert cuts_in(transcript) == 0


def test_an_undone_cut_is_not_made_again(tmp_path, home):
    transcript = long_session()
    compact("apply", "last", *CLIFF)
    compact("undo", "last")
    entry = opened(transcript, home)
    with Watch(tmp_path, *CLIFF) as watch:
        entry.unlink()
        assert "undone" in watch.wait_for("no cut")["text"]


def test_a_projects_file_chooses_its_policy_and_a_broken_one_stops_only_that_project(tmp_path):
    for name, content in (("good", 'policy = "mask"\nthreshold_tokens = 9000'), ("bad", "policy = ")):
        (tmp_path / name).mkdir()
        (tmp_path / name / ".compact.toml").write_text(content)
    with Watch(tmp_path) as watch:
        long_session(cwd=tmp_path / "bad")
        assert ".compact.toml is not valid TOML" in watch.wait_for("warning")["text"]
        long_session(cwd=tmp_path / "good")
        assert watch.wait_for("cut")["text"].startswith("mask")


def test_a_root_that_is_made_anew_is_followed(tmp_path, home):
    with Watch(tmp_path, "--policy", "none") as watch:
        assert ".claude/projects" in watch.wait_for("waiting")["text"]
        for count in (1, 2):
            shutil.rmtree(home / ".claude", ignore_errors=True)
            transcript = Transcript()
            transcript.assistant("Hello.")
            assert watch.wait_for("call", count)["session"] == transcript.id


def test_once_updates_the_ledger_and_cuts_nothing():
    transcript = long_session()

    assert compact_json("watch", "--once", *CLIFF)["updated"] == 1
    assert cuts_in(transcript) == 0


def test_with_no_watches_left_it_polls(monkeypatch):
    def refuse(*_, **__):
        raise OSError(28, "inotify watch limit reached")

    transcript, events = long_session(1), []
    monkeypatch.setattr(Observer, "schedule", refuse)
    watcher = Watcher(events.append, policy="none")
    thread = threading.Thread(target=watcher.run)
    thread.start()
    try:
        wait_until(lambda: Loaded() in events)
        transcript.assistant("More.")
        wait_until(lambda: any(isinstance(event, Changed) for event in events))
    finally:
        watcher.stop()
        thread.join()
