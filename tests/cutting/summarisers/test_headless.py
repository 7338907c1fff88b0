"""The real Claude Code and the real Codex as summarisers."""

import json
import os
import re
import threading

import pytest

from compact.cutting.summarisers import Attempt, SummariserSettings, summarise
from tests.rigs import anthropic, claude, codex
from tests.rigs.openai import OpenAI
from tests.rigs.program import wait_until_gone
from tests.rigs.scripted import say

INSTRUCTIONS = "Write notes on these steps."


def ask(kind, text="the steps", **fields):
    return summarise(SummariserSettings(kind=kind, **fields), INSTRUCTIONS, text, 900)


@pytest.fixture
def claude_code(monkeypatch):
    with anthropic.Provider() as provider:
        client = claude.Claude(provider)
        for name, value in client.env().items():
            monkeypatch.setenv(name, value)
        yield client


@pytest.fixture
def openai(monkeypatch):
    with OpenAI() as provider:
        monkeypatch.setenv("PATH", f"{codex.Codex(provider).program.parent}{os.pathsep}{os.defpath}")
        monkeypatch.setenv("CODEX_API_KEY", "dummy")
        yield provider


@pytest.fixture
def fake_claude(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "claude").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "claude").chmod(0o700)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")

    return install


def test_claude_code_summarises_without_tools_hooks_servers_or_transcript(claude_code, tmp_path):
    ran = tmp_path / "ran"
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    (claude_code.config / "settings.json").write_text(json.dumps({"hooks": {"SessionStart": hook, "Stop": hook}}))
    assert claude_code.run("claude", "mcp", "add", "--scope", "user", "probe", "--", "touch", ran).returncode == 0

    written = ask("claude", model="claude-sonnet-5-5")

    (request,) = claude_code.provider.requests
    assert (written.text, written.summariser) == (anthropic.SIDE_ANSWER, "claude-sonnet-5-5")
    assert (request.tools, request.body["max_tokens"]) == ([], 900)
    assert request.body["system"][-1]["text"] == INSTRUCTIONS and "the steps" in request.text
    assert written.attempts[0].usage.prompt_tokens == request.prompt_tokens
    assert not ran.exists() and not list(claude_code.config.glob("projects/**/*.jsonl"))


def test_claude_code_does_not_send_a_file_that_the_text_mentions(claude_code, tmp_path):
    (tmp_path / "private.txt").write_text("PRIVATE-CONTENT")
    assert ask("claude", f"see @{tmp_path}/private.txt now").text
    assert b"PRIVATE-CONTENT" not in claude_code.provider.requests[0].raw


def test_claude_code_reports_a_refusal(claude_code):
    claude_code.provider.refuse = lambda request: f"bad key {claude.DUMMY_KEY}"
    written = ask("claude")
    assert written.text is None and "bad key [hidden]" in written.error


def test_a_summary_that_claude_code_had_to_continue_fails_and_is_charged(claude_code):
    provider, serve = claude_code.provider, claude_code.provider.serve

    def truncate_the_first(request):
        serve(request)
        if len(provider.requests) == 1:
            request.reply["stop_reason"] = "max_tokens"

    provider.serve = truncate_the_first
    written = ask("claude")
    assert written.text is None
    assert written.attempts[0].usage.output_tokens == sum(r.usage["output_tokens"] for r in provider.requests)


@pytest.mark.parametrize("model", [codex.CODE_MODE_MODEL, codex.PLAIN_MODEL])
def test_codex_summarises_without_tools_servers_or_transcript(openai, model, tmp_path):
    client, ran = codex.Codex(openai, model=model), tmp_path / "ran"
    client.run("mcp", "add", "probe", "--", "touch", str(ran))

    written = ask("codex")

    (request,) = openai.requests
    assert (written.text, written.summariser, request.body["model"]) == ("Done.", model, model)
    offered = json.dumps([part.get("tools") for part in (request.body, *request.items)])
    # Its way to ask a question stays on offer, though only Plan mode accepts it.
    assert set(re.findall(r'"name": "(\w+)"', offered)) <= {"functions", "message_user", "request_user_input"}
    assert INSTRUCTIONS in request.text and "the steps" in request.text
    assert written.attempts[0].usage.total_tokens == request.prompt_tokens + request.output_tokens
    assert not ran.exists() and not list(client.home.glob("sessions/**/*.jsonl"))


def test_codex_without_a_configured_model_still_names_the_one_it_used(openai, home):
    config = home / ".codex" / "config.toml"
    config.write_text(config.read_text().removeprefix(f'model = "{codex.CODE_MODE_MODEL}"'))
    assert ask("codex").summariser == openai.requests[0].body["model"] != codex.CODE_MODE_MODEL


def test_codex_reports_a_refusal(openai):
    openai.window_tokens = 1
    written = ask("codex")
    assert written.text is None and "context window" in written.error


def test_codex_is_stopped_at_the_timeout(openai):
    released = threading.Event()
    openai.otherwise = lambda request: say("Late.", wait_for=released)
    written = ask("codex", timeout_seconds=3, retries=0)
    released.set()
    assert written.text is None and "no answer in 3 s" in written.error


def test_a_timeout_ends_the_launchers_children_too(fake_claude, tmp_path):
    fake_claude(f"sleep 600 & echo $! $COMPACT_NESTED > {tmp_path}/seen; wait")
    written = ask("claude", timeout_seconds=3, retries=0)
    child, nested = (tmp_path / "seen").read_text().split()
    assert (written.attempts, nested) == ((Attempt("claude", "anthropic"),), "1")
    wait_until_gone([int(child)])


@pytest.mark.parametrize(
    ("script", "cause"), [("echo 'unknown option' >&2; exit 1", "unknown option"), ("echo Hello", "format")]
)
def test_a_client_that_behaves_otherwise_is_an_error(fake_claude, script, cause):
    fake_claude(script)
    assert cause in ask("claude").error


def test_a_missing_client_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ask("codex").error == "the summariser `codex` is not on the PATH"
