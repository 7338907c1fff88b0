"""Windows and macOS, as far as any system can show them. Hook lines are run by a real PowerShell where there is one."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from compact import system
from compact.assistants import adapter_named
from compact.hooks.sessions import project_brief
from compact.install import program
from compact.install.installer import installer_named
from compact.locations import heard_file
from tests.rigs.program import COMMAND, compact, compact_json
from tests.rigs.transcripts import long_session

SHELLS = [name for name in ("pwsh", "powershell") if shutil.which(name)]
OUR_VARIABLES = {name: value for name, value in os.environ.items() if name.startswith("DOTNET_")}


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(system, "IS_WINDOWS", True)


def in_powershell(shell, line, payload):
    environment = {name: value for name, value in os.environ.items() if name != "COMPACT_HOME"} | OUR_VARIABLES
    command = [shell, "-NoProfile", "-NonInteractive", "-Command", line]
    return subprocess.run(command, input=json.dumps(payload).encode(), env=environment, capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize("shell", SHELLS or [pytest.param("", marks=pytest.mark.skip("PowerShell is not installed"))])
def test_a_hook_line_works_in_powershell_and_succeeds_once_we_are_gone(shell, windows, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPACT_HOME", str(tmp_path / "Anne’s $state; it's `here"))
    compact("wiki", "add", "Never touch the vendor folder.", "--label", "rule")
    payload = {"session_id": "one", "cwd": str(tmp_path)}
    done = in_powershell(shell, program.shell_command("hook", "codex", "session-start"), payload)
    assert "vendor folder" in json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]
    assert heard_file("codex").exists()

    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone" / "python.exe"))
    done = in_powershell(shell, program.shell_command("hook", "codex", "session-start"), payload)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("has_bash", [False, True])
def test_each_client_gets_lines_for_the_shell_that_it_uses_on_windows(has_bash, windows, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    if has_bash:
        (tmp_path / "bash.exe").touch()
        monkeypatch.setenv("CLAUDE_CODE_GIT_BASH_PATH", str(tmp_path / "bash.exe"))
    written = {name: str(installer_named(name).changes()) for name in ("claude", "codex", "gemini")}
    assert {name for name, text in written.items() if "|| true" in text} == ({"claude"} if has_bash else set())
    compact("install", "claude", "--statusline")
    assert "Already installed" in compact("install", "claude", "--statusline").stdout
    assert compact_json("uninstall", "claude")["changes"][-1]["keys"] == ["statusLine"]


def test_on_windows_blocks_and_the_brief_name_a_command_that_is_ours(windows, tmp_path):
    transcript = long_session(cwd=tmp_path)
    compact("apply", "last", "--force")
    compact("wiki", "add", "Never run compact recall twice.", "--label", "rule")
    block, brief = transcript.path.read_text(), project_brief(str(tmp_path))
    assert "`compact-cli recall REF`" in block and "`compact recall" not in block
    assert "`compact-cli search" in brief and "run compact recall twice" in brief
    assert "compact-cli recall --grep" in compact("recall", "0123456789", status=1).stderr


def test_geminis_sandbox_folder_is_searched(home):
    (chats := home / ".cache/.gemini/tmp/app/chats").mkdir(parents=True)
    records = [
        {"sessionId": "boxed", "projectHash": "0", "startTime": "2026-01-01T00:00:00Z"},
        {"id": "1", "type": "gemini", "timestamp": "2026-01-01T00:00:01Z", "tokens": {"input": 90, "output": 7}},
    ]
    (chats / "session-2026-01-01T00-00-boxed.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records))
    assert [(one["id"], one["output_tokens"]) for one in compact_json("report")["sessions"]] == [("boxed", 7)]
    assert home / ".gemini/tmp" in adapter_named("gemini").roots()


def test_run_starts_a_script_from_the_path_and_gives_its_status(tmp_path, monkeypatch):
    """On Windows it is a .cmd, as npm writes them."""
    if os.name == "nt":
        (tmp_path / "agent.cmd").write_text("@echo %ANTHROPIC_BASE_URL%\n@exit /b 7\n")
    else:
        (tmp_path / "agent").write_text("#!/bin/sh\necho $ANTHROPIC_BASE_URL\nexit 7\n")
        (tmp_path / "agent").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    command = [*COMMAND, "run", "--upstream", "http://127.0.0.1:9", "--", "agent"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout[:17]) == (7, "http://127.0.0.1:"), done.stderr
