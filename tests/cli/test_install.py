"""`install`, `uninstall` and `doctor`, with stand-ins for the clients on the PATH."""

import json
import os
import time

import pytest

from compact.assistants import CLIENTS
from compact.install.versions import TOO_OLD
from compact.locations import config_file, log_file
from compact.logs import write_log
from tests.hooks.sessions import configure
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import Transcript, long_session, usage

OWN_SETTINGS = '{"model": "opus", "hooks": {"Stop": []}}'


@pytest.fixture(autouse=True)
def client(tmp_path, monkeypatch):
    """Sets the version that `claude` reports. No other assistant is on the PATH."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "git").touch(0o700)
    monkeypatch.setenv("PATH", str(folder))

    def reports(version):
        (folder / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'")
        (folder / "claude").chmod(0o700)

    reports("2.1.358")
    return reports


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    (path := home / ".claude/settings.json").write_text(OWN_SETTINGS)
    return path


def problems():
    return [f"{problem['what']} {problem['cure']}" for problem in compact_json("doctor")["problems"]]


@pytest.mark.parametrize("assistant", CLIENTS)
def test_each_assistant_is_shown_installed_repeated_and_removed(assistant, home):
    planned = compact_json("install", assistant, "--dry-run")["changes"]
    assert list(home.iterdir()) == []
    shown = compact("install", assistant).stdout
    assert planned
    assert all(change["path"] in shown and os.path.isfile(change["path"]) for change in planned)  # noqa: PTH113
    assert "Already installed" in compact("install", assistant).stdout
    assert [found["name"] for found in compact_json("doctor")["assistants"] if found["installed"]] == [assistant]
    assert compact_json("uninstall", assistant)["changes"] == planned
    assert list(home.iterdir()) == []
    assert "not installed" in compact("uninstall", assistant).stdout


def test_the_config_folder_is_honoured_and_each_has_its_own_installation(home, monkeypatch):
    compact("install", "claude")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work it's 缓存"))
    compact("install", "claude")
    assert (home / "work it's 缓存/skills/compact/.claude-plugin/plugin.json").is_file()
    compact("uninstall", "claude")
    assert [path.name for path in home.iterdir()] == [".claude"]


def test_the_status_line_is_offered_and_once_taken_is_kept(settings):
    assert "--statusline" in compact("install", "claude").stdout
    assert settings.read_text() == OWN_SETTINGS
    compact("install", "claude", "--statusline")
    compact("install", "claude")
    assert "compact statusline" in json.loads(settings.read_text())["statusLine"]["command"]
    compact("install", "claude", "--no-statusline")
    assert settings.read_text() == OWN_SETTINGS


@pytest.mark.parametrize("command", ["my-line", "my-line; /python -P -m compact statusline || true"])
def test_a_users_own_status_line_is_never_replaced(settings, command):
    compact("install", "claude", "--statusline")
    settings.write_text(own := json.dumps({"statusLine": {"type": "command", "command": command}}))
    assert "your own" in compact("install", "claude", "--statusline").stdout
    compact("uninstall", "claude")
    assert settings.read_text() == own


@pytest.mark.parametrize("name", ["SKILL.md", "README.md"])
def test_a_folder_of_the_users_is_not_written_into(home, name):
    (folder := home / ".claude/skills/compact").mkdir(parents=True)
    (folder / name).write_text("mine")
    assert "Rename" in compact("install", "claude", status=1).stderr
    compact("uninstall", "claude")
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]


def test_an_old_client_is_told_that_it_gets_boundaries(client):
    client("2.1.99")
    assert TOO_OLD in compact("install", "claude").stdout
    [claude, *_] = compact_json("doctor")["assistants"]
    assert (claude["version"], claude["route"]) == ("2.1.99", "boundary")
    assert problems() == [f"Claude Code: {TOO_OLD} Run: claude update"]


def test_doctor_finds_nothing_wrong_with_a_sound_installation():
    compact("install", "claude")
    health = compact_json("doctor")
    assert [found["name"] for found in health["assistants"]] == list(CLIENTS)
    assert (health["assistants"][0]["route"], health["problems"]) == ("live", [])
    assert "No problems found." in compact("doctor").stdout


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ('{"disableAllHooks": true}', "Remove disableAllHooks"),
        ('{"enabledPlugins": {"compact@skills-dir": false}}', "claude plugin enable"),
        ('{"env": {"DISABLE_AUTO_COMPACT": "1"}}', "unset DISABLE_AUTO_COMPACT"),
        ("{broken", "Mend it"),
    ],
)
def test_doctor_names_the_setting_that_stops_the_plugin(settings, text, cure):
    compact("install", "claude")
    settings.write_text(text)
    assert [cure in problem for problem in problems()] == [True]


def test_doctor_notices_hooks_that_are_damaged_silent_or_failing(home):
    compact("install", "claude")
    long_session(at=time.time() + 60)
    assert ["no hook has called us" in problem for problem in problems()] == [True]
    (home / ".claude/skills/compact/hooks/program.js").unlink()
    assert ["Run: compact install claude" in problem for problem in problems()] == [True]
    compact("uninstall", "claude")
    write_log("hook claude decide failed: the disk is full")
    assert ["disk is full" in problem and str(log_file()) in problem for problem in problems()] == [True]


def test_doctor_lists_unpriced_models_and_skipped_lines_with_their_cures():
    transcript = Transcript()
    transcript.user("Hello.")
    transcript.write(b"{torn\n")
    transcript.assistant({"type": "text", "text": "Hi."}, used=usage(100), model="unheard-of")
    health = compact_json("doctor")
    assert (health["unpriced_models"], health["skipped_lines"]) == (["unheard-of"], {str(transcript.path): 1})
    assert len(health["problems"]) == 2
    assert str(config_file()) in health["problems"][0]["cure"]


def test_doctor_works_when_the_config_does_not():
    configure("polcy = 'cliff'")
    assert ["Did you mean `policy`?" in problem for problem in problems()] == [True]
