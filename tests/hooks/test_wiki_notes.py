"""The note on an error that the wiki has a fix for, with the real clients."""

import pytest

from compact.hooks.tools import overhead_tokens
from compact.hooks.wiki_notes import noted_chars
from compact.wiki.hints import OPENING
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from compact.workspace import open_workspace
from tests.hooks.sessions import wait_for_workers
from tests.hooks.test_codex import review_hooks
from tests.rigs import anthropic
from tests.rigs.codex import Codex
from tests.rigs.gemini import Gemini, Google
from tests.rigs.openai import OpenAI
from tests.rigs.plugged import Hermes, OpenCode, Pi
from tests.rigs.program import compact
from tests.rigs.scripted import run, say

FAILING = "echo 'KeyError: region is not set'; exit 1"
CURE = "Export APP_REGION first"


def teach(project):
    Wiki(wiki_folder(project)).add(f"`KeyError: region is not set` comes from the loader. {CURE}.", "fix")


def assert_told_once(requests):
    assert [(request.text.count(CURE), OPENING[:30] in request.text) for request in requests[-2:]] == [(1, True)] * 2
    assert CURE not in requests[0].text


def test_claude_code_is_told_once_and_the_note_is_counted(claude, provider):
    teach(claude.project)
    provider.play([anthropic.bash(FAILING)], [anthropic.bash(FAILING)])
    turn = claude.ask("Run it.")
    assert_told_once(turn.requests)
    wait_for_workers(claude.home)
    with open_workspace() as workspace:
        (row,) = workspace.ledger.sessions.all()
    assert row.overhead_tokens >= overhead_tokens("auto", noted_chars(turn.session)) > overhead_tokens("auto", 0)


def test_codex_is_told_once_and_remembers_on_command(home):
    with OpenAI() as provider:
        teach((codex := Codex(provider)).project)
        compact("install", "codex")
        review_hooks(codex)
        assert_told_once(codex.ask("Run it.", run(FAILING), run(FAILING), say("Done.")).requests)
        assert codex.ask("compact:remember Keep commits small.").requests == []
        wait_for_workers(home)
    assert [page.title for page in Wiki(wiki_folder(codex.project)).pages("rule")] == ["Keep commits small."]


def test_gemini_is_told_once(home):
    with Google() as provider:
        teach((gemini := Gemini(provider)).project)
        compact("install", "gemini")
        assert_told_once(gemini.ask("Run it.", run(FAILING), run(FAILING), say("Done.")).requests)
        wait_for_workers(home)


@pytest.mark.parametrize("kind", [OpenCode, Pi, Hermes], ids=lambda kind: kind.name)
def test_our_plugins_tell_once(kind, home):
    with OpenAI() as provider:
        teach((client := kind(provider).with_plugin()).project)
        assert_told_once(client.ask("Run it.", run(FAILING), run(FAILING), say("Done.")).requests)
        wait_for_workers(home)
