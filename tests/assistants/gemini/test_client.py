"""Cuts, as the provider sees them when the real Gemini CLI resumes."""

import shutil
import threading
from pathlib import Path

import pytest

from compact.assistants.gemini import ADAPTER, writer
from compact.assistants.gemini.chat import Chat
from compact.errors import CannotCut
from tests.rigs.adapters import billed, cut_now, planned_cut, scans, session_of, totals
from tests.rigs.gemini import Gemini, Google
from tests.rigs.scripted import finished, run, say

RULE = "Never touch the vendor folder."


@pytest.fixture
def gemini():
    with Google() as provider:
        yield Gemini(provider)
        assert provider.rejections == []


def long_output(number):
    return run(f"seq {number}0001 {number}0900")


def middle(number):
    return f"{number}0450"


def resumed(gemini, session, prompt="Go on."):
    [request] = gemini.ask(prompt, session=session.id).requests
    return request


def test_two_cuts_and_their_undoing_reach_the_request(gemini):
    # The client would leave this request out of a resume.
    turn = gemini.ask("?Build the parser.", long_output(71), long_output(72), say("Built."))
    session = session_of(ADAPTER, turn.session_id)
    first_cut = cut_now(ADAPTER, session, keep_steps=2)
    first, *_ = gemini.ask(RULE, long_output(73), say("Understood."), session=session.id).requests
    assert [text in first.text for text in ("Build the parser.", first_cut.id, middle(71), middle(72))] == [1, 1, 0, 1]

    second_cut = cut_now(ADAPTER, session)
    second = resumed(gemini, session, "Said after both cuts.")
    assert [second.text.count(text) for text in ("Build the parser.", RULE, first_cut.id, middle(73))] == [1, 1, 0, 0]
    assert [(c.cut_id, c.before_step) for c in ADAPTER.read(session).compactions] == [
        (first_cut.id, 3),
        (second_cut.id, 5),
    ]

    ADAPTER.append_undo(session, second_cut.id)
    assert resumed(gemini, session).extends(first)
    ADAPTER.append_undo(session, first_cut.id)
    whole = resumed(gemini, session)
    assert [whole.text.count(text) for text in (RULE, "after both", middle(71), middle(73), "[compact")] == [
        1,
        1,
        1,
        1,
        0,
    ]
    assert totals(*scans(ADAPTER)) == billed(gemini.provider.requests)


def test_a_cut_after_the_clients_own_compaction_keeps_its_summary(gemini):
    gemini.provider.otherwise = lambda request: say("<state_snapshot>Half done.</state_snapshot>")
    session = session_of(ADAPTER, gemini.ask("Build the parser.", long_output(71), say("Built.")).session_id)
    replies = long_output(72), run("seq 5", prompt_tokens=900_000), long_output(73), say("Understood.")
    gemini.ask(RULE, *replies, session=session.id)
    history = ADAPTER.read(session)
    [native] = history.compactions
    assert (len(history.steps), native.first_kept, native.before_step, "Half done." in native.summary) == (
        6,
        2,
        4,
        True,
    )
    assert len(scans(ADAPTER)[0].compactions) == 1

    cut = cut_now(ADAPTER, session)
    request = gemini.ask("Go on.", say("On."), session=session.id).requests[-1]
    assert [request.text.count(text) for text in ("Build the parser.", RULE, "Half done.", middle(72))] == [1, 1, 1, 0]
    ADAPTER.append_undo(session, cut.id)
    request = resumed(gemini, session)
    assert [request.text.count(text) for text in ("Half done.", middle(71), middle(72), middle(73))] == [1, 0, 1, 1]


def test_a_cut_behind_an_open_clients_back_loses_nothing_and_waits_for_the_resume(gemini):
    answer, provider = threading.Event(), gemini.provider
    with gemini.start(
        "Build the parser.", long_output(71), long_output(72), run("echo late", wait_for=answer)
    ) as client:
        while len(provider.requests) < 3:
            assert client.poll() is None, client.stderr.read()
            answer.wait(0.02)
        [session] = scans(ADAPTER)[0].sessions
        cut = planned_cut(ADAPTER, session)
        with pytest.raises(CannotCut, match="running"):
            ADAPTER.append_cut(session, cut)
        # As if the client ran where we cannot see it.
        writer.append_cut(Chat(session), cut)
        answer.set()
        finished(client, provider)
    assert (ADAPTER.is_open(session), cut.id in provider.requests[-1].text) == (False, False)
    assert (len(ADAPTER.read(session).steps), ADAPTER.read(session).compactions) == (4, ())

    request = resumed(gemini, session)
    assert [text in request.text for text in (cut.id, middle(71), middle(72), "echo late")] == [1, 0, 1, 1]
    assert [(c.cut_id, c.before_step) for c in ADAPTER.read(session).compactions] == [(cut.id, 4)]


def test_a_published_document_is_cut_once_the_client_has_made_it_a_log(gemini, corpus):
    gemini.ask("Make the project's folder.")
    document = max(corpus.glob("gemini/tmp/*/chats/*.json"), key=lambda path: path.stat().st_size)
    shutil.copy(document, Path(next(ADAPTER.find())).parent)
    session = next(scan.sessions[0] for scan in scans(ADAPTER) if scan.sessions[0].path.endswith(".json"))
    with pytest.raises(CannotCut, match="Resume it once"):
        ADAPTER.append_undo(session, "0" * 12)
    calls = totals(*scans(ADAPTER))[0]
    whole = gemini.ask("Go on.", long_output(71), say("Counted."), session=session.id).requests[-1]
    assert totals(*scans(ADAPTER))[0] == calls + 2
    cut = cut_now(ADAPTER, session)
    request = resumed(gemini, session)
    assert cut.id in request.text
    assert request.prompt_tokens < whole.prompt_tokens
