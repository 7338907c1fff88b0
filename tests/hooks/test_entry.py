"""`compact hook` and `compact statusline` as a client runs them: in a process of their own."""

import json
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from compact.assistants import CLIENTS
from compact.hooks.claude import EVENTS
from compact.hooks.entry import MAX_INPUT_BYTES
from compact.install import program
from compact.locations import log_file, state_dir
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from tests.hooks.sessions import age, configure, cuts_of, wait_for_workers
from tests.rigs.program import wait_until
from tests.rigs.transcripts import MODEL, long_session

GARBAGE = {
    "nothing": b"",
    "binary": b"\xff\x00\xfe",
    "a list": b"[1]",
    "deep": b"[" * 200_000,
    "wrong types": b'{"session_id": 7, "cwd": [], "transcript_path": {}}',
    "too large": b" " * MAX_INPUT_BYTES + b"{}",
}


def run(*arguments, stdin, **options):
    data = stdin if isinstance(stdin, bytes) else json.dumps(stdin).encode()
    done = subprocess.run(program.command(*arguments), input=data, capture_output=True, timeout=120, **options)
    assert done.returncode == 0
    assert b"Traceback" not in done.stderr
    return done.stdout.decode()


def ending(transcript):
    return {"session_id": transcript.id, "transcript_path": str(transcript.path), "cwd": "/projects/app"}


@pytest.mark.parametrize("garbage", GARBAGE)
def test_garbage_is_logged_and_nothing_is_printed(garbage):
    assert run("hook", "claude", "session-start", stdin=GARBAGE[garbage]) == ""
    assert "hook claude session-start failed: The input" in log_file().read_text()


@pytest.mark.parametrize("words", [[], ["nobody", "session-end"], ["claude"], *(["claude", name] for name in EVENTS)])
def test_a_wrong_call_exits_0_and_says_why(words):
    assert run("hook", *words, stdin={}) == ""
    assert "failed: " in log_file().read_text()
    assert "Traceback" not in log_file().read_text()


def test_our_own_summariser_triggers_no_hook(monkeypatch):
    monkeypatch.setenv("COMPACT_NESTED", "1")
    assert run("hook", "claude", "session-end", stdin=ending(long_session())) == ""
    assert not state_dir().exists()


@pytest.mark.parametrize("assistant", [name for name in ("claude", "codex") if name in CLIENTS])
def test_a_new_session_gets_the_brief_and_a_resumed_one_does_not(assistant, tmp_path):
    Wiki(wiki_folder(tmp_path)).add("Always use tabs.", "rule")
    start = json.dumps({"session_id": "1", "cwd": str(tmp_path), "source": "startup"})
    answer = json.loads(run("hook", assistant, "SessionStart", stdin=f"\ufeff{start}\r\n".encode()))
    assert "Always use tabs." in answer["hookSpecificOutput"]["additionalContext"]
    assert run("hook", assistant, "session-start", stdin=json.loads(start) | {"source": "resume"}) == ""


def test_an_edit_to_the_settings_takes_effect_at_the_next_start(tmp_path, monkeypatch):
    def notes():
        return json.loads(run("hook", "claude", "notes", stdin={"cwd": str(tmp_path)}))

    Wiki(wiki_folder(tmp_path)).add("Always use tabs.", "rule")
    assert "tabs" in notes()["text"]
    (tmp_path / ".compact.toml").write_text("[wiki]\nbrief = false")
    assert notes() == {"text": "", "focus": None}
    monkeypatch.setenv("COMPACT_POLICY", "Focus")
    assert notes()["focus"]["reminder_calls"] == 15
    configure("[policies.focus]\nreminder_calls = 7")
    assert notes()["focus"]["reminder_calls"] == 7


def test_a_projects_own_modules_are_not_imported(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit(2)")
    assert run("statusline", stdin={}, cwd=tmp_path) == "epoch 1\n"


def test_thirty_ends_at_once_make_one_cut_and_leave_no_process(home):
    configure('policy = "cliff"\nthreshold_tokens = 20000')
    transcript = long_session()
    with ThreadPoolExecutor(30) as pool:
        answers = pool.map(lambda _: run("hook", "claude", "session-end", stdin=ending(transcript)), range(30))
    assert set(answers) == {""}
    wait_for_workers(home)
    assert [(cut.route, cut.state) for cut in cuts_of(transcript.id)] == [("boundary", "applied")]
    assert transcript.path.read_text().count('"compact_boundary"') == 1
    assert not log_file().exists()
    assert {path.stat().st_mode & 0o077 for path in state_dir().rglob("*") if ".git" not in path.parts} == {0}


def test_on_a_full_disk_no_cut_is_handed_out_and_the_transcript_is_untouched(home):
    configure('policy = "cliff"\nthreshold_tokens = 20000')
    transcript = long_session()
    before = transcript.path.read_bytes()
    question = ending(transcript) | {"newest_row": json.loads(before.splitlines()[-1])["uuid"]}

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    for event in ("decide", "review", "session-start", "session-end"):
        assert run("hook", "claude", event, stdin=question, preexec_fn=no_room) == ""
    wait_for_workers(home)
    assert transcript.path.read_bytes() == before
    assert "cut" in json.loads(run("hook", "claude", "decide", stdin=question))


def test_a_cut_that_waits_for_the_cache_to_expire_is_made_without_a_watcher(home):
    # Reads are so cheap that no cut repays a warm cache.
    configure(f'[prices."{MODEL}"]\ninput = 5\noutput = 25\ncache_read = 0.001')
    transcript = long_session(40)
    age(transcript.path, 300 - 12)
    run("hook", "claude", "session-end", stdin=ending(transcript))
    wait_until(lambda: cuts_of(transcript.id))
    [cut] = cuts_of(transcript.id)
    assert cut.route == "boundary" and "cold" in cut.reason
    wait_for_workers(home)
