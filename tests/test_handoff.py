"""A task handed from one assistant to another."""

import json
import os
import re
import shlex
import subprocess

import pytest

from compact.history.tokens import text_tokens
from compact.selftest.clients import client_named
from tests.cli.test_controls import run
from tests.rigs.anthropic import Provider, bash, text
from tests.rigs.claude import Claude
from tests.rigs.codex import PLAIN_MODEL, Codex
from tests.rigs.gemini import Gemini, Google
from tests.rigs.openai import OpenAI
from tests.rigs.plugged import Hermes, OpenCode, Pi
from tests.rigs.program import COMMAND
from tests.rigs.proxy import REQUEST, RULE
from tests.rigs.scripted import say
from tests.rigs.transcripts import long_session

SECRET = "sk-ant-api03-" + "aB3dE5fG7h" * 5


def test_the_record_stands_alone_masks_secrets_and_has_refs_that_recall_knows(tmp_path):
    subprocess.run(["git", "init", "-qb", "fix-parser"], check=True)
    (tmp_path / "parser.py").write_text("")
    transcript = long_session(cwd=tmp_path)
    transcript.user(f"{RULE} The key is {SECRET}")
    transcript.assistant("The cause is in tokenize(); the fix is still to write.")
    run("pin", "Staging is read-only.")
    record = run("handoff", "here")
    for words in (REQUEST, RULE, "the fix is still to write", "fix-parser", "?? parser.py", "Staging is read-only."):
        assert words in record
    assert SECRET not in record
    assert any(transcript.texts[0] in run("recall", ref) for ref in re.findall(r"ref (\w{10})\b", record))


@pytest.mark.parametrize("window", [8_000, 32_000, 200_000])
def test_the_record_takes_a_fifth_of_the_window_at_most(window):
    transcript = long_session()
    transcript.user(RULE)
    for number in range(40):
        transcript.assistant(f"Finding {number}. " + "It needs more thought. " * 200)
    record = json.loads(run("handoff", "last", "--window", window, "--json"))["record"]
    assert text_tokens(record) <= window / 5 and REQUEST in record and RULE in record and "Finding 39." in record


def test_words_that_need_more_of_a_small_window_get_it_up_to_a_limit():
    session = long_session().id
    run("pin", "--session", session, words := " ".join(f"Rule {number} must hold." for number in range(400)))
    assert words in run("handoff", "last", "--window", "8K")
    assert "do not fit" in run("handoff", "last", "--window", "2K", code=1)


def test_a_missing_assistant_is_named(monkeypatch, tmp_path):
    long_session(cwd=tmp_path)
    monkeypatch.setenv("PATH", "")
    assert "`codex` was not found" in run("handoff", "last", "--to", "codex", code=1)


def test_a_task_goes_from_claude_code_to_codex_and_back():
    with Provider() as anthropic, OpenAI() as openai:
        claude, codex = Claude(anthropic), Codex(openai, model=PLAIN_MODEL)
        (claude.bin / "codex").symlink_to(codex.program)
        (claude.project / "private.txt").write_text("NOT-FOR-THE-MODEL")
        anthropic.play([bash("echo look at @private.txt")], [text("Half is done. See @private.txt, then stop.")])
        session = claude.ask(REQUEST).session
        anthropic.play([text("Noted.")])
        claude.ask(RULE, resume=session)

        openai.script(say("The other half is done."))
        done = claude.compact("handoff", "here", "--to", "codex", CODEX_API_KEY="dummy")
        assert done.returncode == 0, done.stderr
        assert all(words in openai.requests[0].text for words in (REQUEST, RULE, "Half is done."))

        done = claude.compact("handoff", session, "--to", "claude")
        assert "NOT-FOR-THE-MODEL" not in anthropic.main[-1].text
        codex_session = json.loads(claude.compact("report", "--assistant", "codex", "--json").stdout)["sessions"][0]
        done = claude.compact("handoff", codex_session["id"], "--to", "claude")
        assert done.returncode == 0, done.stderr

    back = anthropic.main[-1].text
    assert back.count(RULE) == 1 and REQUEST in back and "The other half is done." in back
    assert codex_session["title"].startswith(REQUEST)


@pytest.mark.parametrize("rig", [OpenCode, Pi, Hermes, Gemini])
def test_each_other_assistant_starts_in_the_project_with_the_record_and_attaches_no_file(rig, home, tmp_path):
    name, rule = rig.__name__.lower(), 'Never edit "vendor/".'
    with Google() if rig is Gemini else OpenAI() as provider:
        client = rig(provider)
        (home / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, client.command))} "$@"\n')
        (home / name).chmod(0o755)
        (client.project / "private.txt").write_text("NOT-FOR-THE-MODEL")
        transcript = long_session(cwd=client.project)
        transcript.user(rule)
        transcript.assistant("See @private.txt, @file:private.txt or me@private.")
        variables = client_named(name).configure(home, provider.url) | {"PATH": f"{home}:{os.environ['PATH']}"}
        command = [*COMMAND, "handoff", transcript.id, "--to", name]
        subprocess.run(command, env=os.environ | variables | {"PWD": str(tmp_path)}, input=b"", check=True, timeout=300)
    first = next(request for request in provider.requests if request.offers_tools).text
    assert json.dumps(rule)[1:-1] in first and "NOT-FOR-THE-MODEL" not in first
    [session] = json.loads(run("report", "--assistant", name, "--json"))["sessions"]
    assert rig is Hermes or session["project"] == str(client.project)
