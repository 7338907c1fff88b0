"""The real program in a pseudo-terminal: what the pilot cannot show."""

import json
import re
import shlex
import signal
import subprocess
import sys

import pytest

from compact.locations import state_dir
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from tests.rigs.program import COMMAND, wait_until, wait_until_gone
from tests.rigs.terminal import Terminal
from tests.rigs.transcripts import long_session
from tests.tui.test_sessions import YESTERDAY, ended

pytestmark = pytest.mark.slow
WATCH = ["-m", "compact", "watch"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_a_history_read_by_several_processes_loads_with_progress_and_quitting_leaves_none_behind():
    for _ in range(10):
        long_session(steps=1, at=YESTERDAY).work(70, chars=100_000)
    with Terminal(WATCH) as terminal:
        terminal.wait_for(" MB")
        terminal.wait_for("Sessions 10")
        children = wait_until(lambda: terminal.pass_time(0.05) or terminal.process.children(recursive=True))
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    wait_until_gone([child.pid for child in children])
    assert b"Traceback" not in terminal.output
    assert b"Warning" not in terminal.output


def test_no_color_gives_no_colour_and_a_chart_that_can_still_be_read(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    long_session(at=YESTERDAY)
    with Terminal(WATCH) as terminal:
        terminal.wait_for("░ fresh")
        terminal.type("3")
        terminal.wait_for("aa auto")
        terminal.type("p")
        terminal.wait_for("Use it")
    codes = {int(code) for style in re.findall(rb"\x1b\[([\d;]+)m", terminal.output) for code in style.split(b";")}
    assert 7 in codes
    assert not codes & {*range(30, 39), *range(40, 49), *range(90, 108)}


def test_a_page_is_edited_in_the_users_editor(monkeypatch):
    long_session(steps=2, at=YESTERDAY)
    Wiki(wiki_folder("/projects/app")).add("The staging database listens on port 6432.", "fact")
    script = "import sys, pathlib; p = pathlib.Path(sys.argv[1]); p.write_text(p.read_text().replace('6432', '7543'))"
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", script]))
    with Terminal(WATCH) as terminal:
        terminal.wait_for("call 3")
        terminal.type("4")
        terminal.wait_for("6432")
        terminal.type("e")
        terminal.wait_for("7543")


def test_a_state_folder_that_cannot_be_used_ends_with_the_reason():
    state_dir().write_text("not a folder")
    with Terminal(WATCH) as terminal:
        assert terminal.wait_for_exit() == 1
    assert b"set COMPACT_HOME to another" in terminal.output
    assert b"Traceback" not in terminal.output


def test_without_a_terminal_the_demo_cuts_ends_and_leaves_the_users_files_alone(tmp_path, home, scratch, monkeypatch):
    own = long_session()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / ".claude"))
    monkeypatch.setenv("COMPACT_POLICY", "none")
    before = files_in(tmp_path)
    run = subprocess.run([*COMMAND, "demo", "--json"], capture_output=True, text=True, timeout=120, check=True)
    events = [json.loads(line) for line in run.stdout.splitlines()]
    kinds = [event["event"] for event in events]
    assert kinds.index("watching") < kinds.index("call") < kinds.index("cut") < kinds.index("consumed")
    assert "made-up" in run.stderr
    assert events[0]["text"].startswith("7 sessions")
    assert own.id not in run.stdout
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("ending", ["q", signal.SIGTERM, signal.SIGHUP])
def test_the_demo_has_things_to_look_at_from_the_start_and_removes_its_folder(scratch, ending):
    with Terminal(["-m", "compact", "demo"]) as terminal:
        terminal.wait_for("net estimate")
        assert b"DEMO" in terminal.output
        terminal.type("4")
        terminal.wait_for("keep amounts as Decimal")
        assert list(scratch.iterdir())
        terminal.type(ending) if ending == "q" else terminal.process.send_signal(ending)
        assert terminal.wait_for_exit() == 0
    assert not list(scratch.iterdir())


def test_keys_typed_ahead_act_on_what_the_keys_before_them_chose():
    ended("Task one", hours_ago=1)
    ended("Task two", hours_ago=2)
    with Terminal(WATCH) as terminal:
        terminal.wait_for("Task two")
        terminal.type("/quick cut")
        terminal.wait_for("quick cut")
        terminal.type("\x1b")
        terminal.wait_for("Task two")
        terminal.type("jc")
        terminal.wait_for("Cut: Task two")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("\x1bjc", "Cut: Task two"), ("\x1b2", "All sessions"), ("\x1b/two\rc", "Cut: Task two"), ("q\r\r", "Epoch 1,")],
)
def test_keys_typed_right_after_closing_a_dialog_reach_the_page(typed, expected):
    ended("Task one", hours_ago=1)
    ended("Task two", hours_ago=2)
    with Terminal(WATCH) as terminal:
        terminal.wait_for("Task two")
        terminal.type("?")
        terminal.wait_for("Everywhere")
        terminal.type(typed)
        terminal.wait_for(expected, seconds=30)
