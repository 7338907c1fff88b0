"""`compact run`, with small programs in place of an assistant."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from yarl import URL

from compact.assistants.codex.launch import CHATGPT_URL
from compact.assistants.launches import OPENAI_URL
from compact.errors import CompactError
from compact.proxy.launch import redirect_for
from tests.rigs.program import wait_until
from tests.rigs.proxy import KEY, compact_json

RUN = [sys.executable, "-m", "compact", "run"]
LOCAL = ["--upstream", "http://127.0.0.1:9"]
OURS = "http://127.0.0.1:1234"


def run(*arguments, **options):
    return subprocess.run([*RUN, *arguments], capture_output=True, text=True, **options)


def test_an_sdk_program_is_pointed_at_the_proxy_and_keeps_its_own_upstream(openai):
    program = (
        "import openai; client = openai.OpenAI(); print(client.base_url.port);"
        "client.chat.completions.create(model='gpt-5', messages=[{'role': 'user', 'content': 'Hello.'}])"
    )
    variables = {"OPENAI_BASE_URL": f"{openai.url}/v1", "OPENAI_API_KEY": KEY, "ANTHROPIC_BASE_URL": LOCAL[1]}
    done = run("--", sys.executable, "-c", program, env=os.environ | variables)
    assert done.returncode == 0 and "1 call through the proxy" in done.stderr
    assert [(r.path, r.headers["authorization"]) for r in openai.requests] == [
        ("/v1/chat/completions", f"Bearer {KEY}")
    ]
    assert compact_json("report")["totals"]["calls"] == 1
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(done.stdout)))


@pytest.mark.parametrize(
    ("command", "code", "printed"),
    [
        (["sh", "-c", 'cat; echo "$@"; exit 7', "sh", "--policy", "a  b"], 7, "typed--policy a  b\n"),
        (["sh", "-c", "kill -KILL $$"], 137, ""),
        (["no-such-program"], 127, ""),
        (["/"], 126, ""),
    ],
)
def test_input_output_and_exit_code_are_the_commands(command, code, printed):
    done = run(*LOCAL, "--", *command, input="typed")
    assert (done.returncode, done.stdout) == (code, printed)
    assert "Traceback" not in done.stderr


def test_a_wrong_policy_is_reported_before_the_command_runs():
    done = run(*LOCAL, "--policy", "clif", "--", "touch", "ran")
    assert done.returncode == 1 and "cliff" in done.stderr and not Path("ran").exists()


LISTENER = """
import signal, sys
from pathlib import Path
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
Path("heard").write_text("")
while (number := signal.sigwait(wanted)) == signal.SIGINT:
    Path("heard").write_text(Path("heard").read_text() + "INT ")
sys.exit(number)
"""


def heard():
    return Path("heard").exists() and f":{Path('heard').read_text()}"


@pytest.mark.parametrize(("on_hangup", "last"), [("SIG_DFL", signal.SIGHUP), ("SIG_IGN", signal.SIGTERM)])
def test_signals_are_passed_on_but_no_hangup_under_nohup(on_hangup, last):
    # Set in both cases, since the tests themselves may be run under nohup.
    start = f"import os, signal as s, sys; s.signal(s.SIGHUP, s.{on_hangup}); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", start, *RUN, *LOCAL, "--", sys.executable, "-c", LISTENER]
    with subprocess.Popen(command, start_new_session=True) as process:
        wait_until(heard)
        process.send_signal(signal.SIGINT)
        wait_until(lambda: heard() == ":INT ")
        process.send_signal(signal.SIGHUP)
        if last != signal.SIGHUP:
            process.send_signal(last)
        assert process.wait(60) == last


def test_ctrl_c_reaches_the_command_once_and_the_proxy_lives_on():
    keyboard, terminal = pty.openpty()
    in_terminal = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    with subprocess.Popen(
        [*in_terminal, *RUN, *LOCAL, "--", sys.executable, "-c", LISTENER], stdin=terminal
    ) as process:
        wait_until(heard)
        process.send_signal(signal.SIGSTOP)  # So that a second SIGINT could not merge with the first.
        os.write(keyboard, b"\x03")
        wait_until(lambda: heard() == ":INT ")
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.wait(60) == signal.SIGTERM
    os.close(keyboard)
    os.close(terminal)
    assert heard() == ":INT "


def pointed(*command):
    redirect = redirect_for(command, None)
    return str(redirect.upstreams[0]), list(redirect.launch(dict.fromkeys(redirect.upstreams, OURS)).command)


@pytest.mark.parametrize(
    ("arguments", "upstream", "setting"),
    [
        ([], "https://a.example/v1", f'model_providers.a.base_url="{OURS}/v1"'),
        (["--profile=work"], "https://b.example/api/v4", f'model_providers.b.base_url="{OURS}"'),
        (["-p", "home"], "https://b.example/api/v4", f'model_providers.b.base_url="{OURS}"'),
        (["exec", "-c", 'model_providers.a={base_url="http://c.example"}'], "http://c.example", "model_providers.a."),
        (["exec", "--config=model_provider=openai"], OPENAI_URL, f'openai_base_url="{OURS}/v1"'),
    ],
)
def test_codexs_upstream_is_found_in_its_settings(home, monkeypatch, arguments, upstream, setting):
    monkeypatch.setenv("CODEX_API_KEY", "dummy")
    (home / ".codex").mkdir()
    (home / ".codex/home.config.toml").write_text('model_provider = "b"')
    (home / ".codex/config.toml").write_text(
        '\ufeffmodel_provider = "a"\r\nprofiles.work.model_provider = "b"\r\n[model_providers]\r\n'
        'a.base_url = "https://a.example/v1"\r\nb.base_url = "https://b.example/api/v4"\r\n'
    )
    found, command = pointed("codex", *arguments)
    assert found == upstream
    assert next(word for word in reversed(command) if "=" in word and "profile" not in word).startswith(setting)


def test_codex_with_a_chatgpt_login_goes_to_chatgpt():
    Path("codex").write_text("#!/bin/sh\necho 'Logged in using ChatGPT' >&2\n")
    Path("codex").chmod(0o700)
    assert pointed("./codex") == (CHATGPT_URL, ["./codex", "-c", f'openai_base_url="{OURS}"'])
    with pytest.raises(CompactError, match="--upstream"):
        pointed("./codex", "-c", "model_provider=unknown")


def test_only_the_program_is_taken_for_an_assistant():
    assert pointed("python", "agent.py", "codex")[1] == ["python", "agent.py", "codex"]
    assert redirect_for(["npx", "-y", "@openai/codex@latest"], URL(OURS)).launch({URL(OURS): OURS}).command[3] == "-c"


def test_claude_codes_project_settings_name_its_upstream():
    Path(".claude").mkdir()
    Path(".claude/settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": "https://gateway.example"}}))
    assert pointed("claude", "-c") == (
        "https://gateway.example",
        ["claude", "--settings", json.dumps({"env": {"ANTHROPIC_BASE_URL": OURS}}), "-c"],
    )
