import json
import subprocess
import sys

import pytest

from compact.install import settings_files

HERMES_CONFIG = "# Mine\nplugins:\n  enabled:\n    - other\ncontext:\n  engine: lcm  # the earlier choice\n"


def compact(*arguments, stdin=""):
    command = [sys.executable, "-m", "compact", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True)


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("name", "variable"),
    [("opencode", "OPENCODE_CONFIG_DIR"), ("pi", "PI_CODING_AGENT_DIR"), ("hermes", "HERMES_HOME")],
)
def test_installing_twice_and_uninstalling_leaves_every_file_as_it_was(name, variable, home, monkeypatch):
    folder = home / "it's $moved"
    folder.mkdir()
    (folder / "config.yaml").write_text(HERMES_CONFIG)
    monkeypatch.setenv(variable, str(folder))
    before = files(home)
    compact("install", name)
    installed = files(home)
    assert installed != before and all(path.is_relative_to(folder) for path in installed)
    if name == "hermes":
        config = settings_files.read(folder / "config.yaml")
        assert (config["plugins"]["enabled"], config["context"]["engine"]) == (["other", "compact"], "compact")
    compact("install", name)
    assert files(home) == installed
    compact("uninstall", name)
    assert files(home) == before


@pytest.mark.parametrize("name", ["opencode", "pi", "hermes"])
@pytest.mark.parametrize("payload", [{}, {"session_id": "../gone", "transcript_path": "/nowhere/state.db"}])
def test_a_question_about_no_session_gets_no_answer_and_no_traceback(name, payload, tmp_path):
    done = compact("hook", name, "before-call", stdin=json.dumps(payload))
    log = (tmp_path / "compact/compact.log").read_text()
    assert done.stdout == "" and "before-call" in log and "Traceback" not in log
