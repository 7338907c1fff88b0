"""Cuts, as the provider sees them when the real Codex resumes."""

import json
import shutil
import threading
from pathlib import Path

import pytest

from compact.assistants.codex import ADAPTER
from compact.errors import CannotCut
from tests.rigs.adapters import billed, cut_now, planned_cut, scans, session_of, totals
from tests.rigs.codex import CODE_MODE_MODEL, PLAIN_MODEL, Codex
from tests.rigs.openai import OpenAI
from tests.rigs.scripted import call, run, say

RULE = "Never touch the vendor folder."


@pytest.fixture
def provider():
    with OpenAI() as provider:
        yield provider
        assert provider.rejections == []


@pytest.fixture
def codex(provider):
    return Codex(provider)


def work(number):
    """Two steps with long results. Only a result holds `middle(number)`."""
    return run(f"seq {number}0001 {number}0900"), run(f"seq {number}1001 {number}1900"), say(f"Finished {number}.")


def middle(number):
    return f"{number}0450"


def worked(codex):
    turn = codex.ask("Build the parser.", *work(71))
    return session_of(ADAPTER, turn.session_id)


def resumed(codex, session, prompt="Go on.", flags=()):
    [request] = codex.ask(prompt, session=session.id, flags=flags).requests
    return request


@pytest.mark.parametrize("model", [CODE_MODE_MODEL, PLAIN_MODEL])
def test_a_resume_carries_the_cut_and_later_requests_extend_it(provider, model):
    codex = Codex(provider, model=model)
    (codex.project / "AGENTS.md").write_text("Indent with tabs.")
    session = worked(codex)
    before = provider.requests[-1]
    cut = cut_now(ADAPTER, session, keep_steps=2)

    first, second = resumed(codex, session), resumed(codex, session)
    assert first.items[: len(provider.requests[0].items)] == provider.requests[0].items
    assert json.dumps(cut.blocks[0], ensure_ascii=False) in first.text
    assert (middle(71) in first.text, "711450" in first.text) == (False, True)
    assert [first.text.count(text) for text in ("<cwd>", "Indent with tabs.", "<permissions instructions>")] == [
        1,
        1,
        1,
    ]
    assert first.body["prompt_cache_key"] == before.body["prompt_cache_key"]
    assert abs(first.prompt_tokens - cut.tokens_after) < 0.05 * first.prompt_tokens
    assert second.extends(first)


def test_undo_restores_the_request_and_keeps_later_turns(codex):
    session = worked(codex)
    whole = resumed(codex, session)
    first_cut = cut_now(ADAPTER, session)
    under_first = codex.ask(RULE, *work(72), session=session.id).requests[-1]
    second_cut = cut_now(ADAPTER, session)
    resumed(codex, session, "Said after both cuts.")

    ADAPTER.append_undo(session, second_cut.id)
    assert resumed(codex, session).extends(under_first)
    ADAPTER.append_undo(session, first_cut.id)
    request = resumed(codex, session)
    assert request.extends(whole)
    assert [request.text.count(text) for text in (RULE, "Said after both cuts.", middle(72))] == [1, 1, 1]
    assert "[compact cut" not in request.text


def test_an_output_that_codex_shortens_on_its_way_out_is_no_longer_after_a_cut_or_undo(codex):
    script = '// @exec: {"max_output_tokens": 90000}\ntext("né ".repeat(60000)); text("more")'
    turn = codex.ask("Build the parser.", *work(71)[:2], call("exec", script), say("Printed."))
    session, whole = session_of(ADAPTER, turn.session_id), turn.requests[-1]
    assert "tokens truncated" in ADAPTER.read(session).steps[2].calls[0].result.text
    cut = cut_now(ADAPTER, session, keep_steps=2)
    assert whole.items[-1] in resumed(codex, session).items
    ADAPTER.append_undo(session, cut.id)
    assert resumed(codex, session).extends(whole)


def test_codex_does_not_compact_over_a_cut_of_a_nearly_full_context(codex):
    turn = codex.ask("Build the parser.", *work(71)[:2], say("Full.", prompt_tokens=470_000))
    session = session_of(ADAPTER, turn.session_id)
    cut = cut_now(ADAPTER, session)
    assert cut.id in resumed(codex, session).text


@pytest.mark.parametrize("model_provider", ["loopback", "openai"], ids=["written summary", "encrypted summary"])
def test_a_cut_after_codexs_own_compaction_keeps_its_summary(provider, model_provider):
    codex = Codex(provider, model_provider=model_provider)
    provider.otherwise = lambda request: say("The parser is half done.")
    turn = codex.ask("Build the parser.", run("seq 9", prompt_tokens=470_000), *work(71))
    session, natively = session_of(ADAPTER, turn.session_id), provider.requests[-1]
    cut = cut_now(ADAPTER, session)

    [scan] = scans(ADAPTER)
    assert (len(scan.compactions), totals(scan)) == (1, billed(provider.requests))
    assert [compaction.cut_id for compaction in ADAPTER.read(session).compactions] == ["", cut.id]
    provider.script(say("On."))
    request = resumed(codex, session)
    assert request.text.count('"type": "compaction"' if model_provider == "openai" else "half done") == 1
    assert [request.text.count(text) for text in ("Build the parser.", "<cwd>", middle(71))] == [1, 1, 0]
    assert request.offers_tools
    ADAPTER.append_undo(session, cut.id)
    assert resumed(codex, session).extends(natively)


def test_instructions_that_changed_in_the_dropped_steps_are_kept(codex):
    session = worked(codex)
    codex.ask("Look only.", say("Looking."), session=session.id, flags=["-c", 'sandbox_mode="read-only"'])
    before = codex.ask("Write again.", *work(72), session=session.id).requests[-1]
    cut_now(ADAPTER, session)
    permissions = [[i for i in r.items if "<permissions" in str(i)] for r in (before, resumed(codex, session))]
    assert len(permissions[0]) > 1
    assert permissions[1][-1] == permissions[0][-1]


def test_a_kill_at_any_line_of_the_append_leaves_the_session_resumable(codex, tmp_path):
    session = worked(codex)
    path, size = Path(session.path), Path(session.path).stat().st_size
    cut = cut_now(ADAPTER, session)
    data, saved = path.read_bytes(), shutil.copytree(codex.home, tmp_path / "saved", symlinks=True)
    line_ends = [end + 1 for end in range(size, len(data)) if data[end] == ord("\n")]
    for end in sorted({size + 1, *(end - back for end in line_ends for back in (20, 1))}):
        shutil.rmtree(codex.home)
        shutil.copytree(saved, codex.home, symlinks=True)
        path.write_bytes(data[:end])
        is_cut = bool(ADAPTER.read(session).compactions)
        request = resumed(codex, session)
        assert (cut.id in request.text, middle(71) in request.text) == (is_cut, not is_cut)
        assert is_cut == (end >= line_ends[0] - 1)


def test_a_loaded_thread_is_not_cut_until_its_client_is_gone(codex, provider):
    session, answer = worked(codex), threading.Event()
    cut, data = planned_cut(ADAPTER, session), Path(session.path).read_bytes()
    with codex.app_server() as server:
        server.call("thread/resume", threadId=session.id)
        assert ADAPTER.is_open(session) is True
        with pytest.raises(CannotCut, match="open"):
            ADAPTER.append_cut(session, cut)
    assert b"compact cut" not in Path(session.path).read_bytes()[len(data) :]

    provider.script(say("Too late.", wait_for=answer))
    with codex.start("exec", "resume", session.id, "Wait.") as client:
        while not ADAPTER.is_open(session):
            assert client.poll() is None, client.stderr.read()
            answer.wait(0.01)
        client.kill()
    answer.set()
    assert ADAPTER.is_open(session) is False


def test_a_fork_and_its_parent_are_cut_apart(codex, provider):
    parent = worked(codex)
    fork = session_of(ADAPTER, codex.ask("In the fork.", *work(72), session=parent.id, fork=True).session_id)
    resumed(codex, parent, "Only in the parent.")
    assert [len(ADAPTER.read(session).steps) for session in (parent, fork)] == [4, 6]

    cut = cut_now(ADAPTER, fork)
    request = resumed(codex, fork)
    assert [text in request.text for text in ("Build the", "In the fork.", "Only in", middle(71))] == [1, 1, 0, 0]
    cut_now(ADAPTER, parent)
    ADAPTER.append_undo(fork, cut.id)
    assert middle(71) in resumed(codex, fork).text
    assert totals(*scans(ADAPTER)) == billed(provider.requests)


def test_a_legacy_fork_copies_the_history_with_our_cut_and_counts_nothing_twice(codex, provider):
    provider.script(*work(71))
    with codex.app_server() as server:
        parent_id = server.call("thread/start", historyMode="legacy")["thread"]["id"]
        server.turn(parent_id, "Build the parser.")
    cut = cut_now(ADAPTER, session_of(ADAPTER, parent_id))
    with codex.app_server() as server:
        fork_id = server.call("thread/fork", threadId=parent_id)["thread"]["id"]
        server.turn(fork_id, "In the fork.")

    found = scans(ADAPTER)
    assert cut.id in provider.requests[-1].text
    assert [call.copied for scan in found for call in scan.calls if call.session_id == fork_id] == [1, 1, 1, 0]
    assert (totals(*found), [scan.compactions for scan in found]) == (billed(provider.requests), [[], []])
    assert [compaction.cut_id for compaction in ADAPTER.read(session_of(ADAPTER, fork_id)).compactions] == [cut.id]


def test_a_reverted_and_archived_thread_is_followed_through_its_files(codex, provider):
    session = worked(codex)
    with codex.app_server() as server:
        server.call("thread/resume", threadId=session.id)
        for kept, regretted in (("Kept.", "Regretted."), (RULE, "Regretted too.")):
            server.turn(session.id, kept)
            server.call("thread/revert", threadId=session.id, beforeTurnId=server.turn(session.id, regretted))
        server.call("thread/archive", threadId=session.id)

    def said(**options):
        return [message.text for step in ADAPTER.read(session, **options).steps for message in step.after]

    assert (len(scans(ADAPTER)), totals(*scans(ADAPTER))) == (3, billed(provider.requests))
    assert said() == ["Kept.", RULE]
    assert said(every_branch=True) == ["Kept.", "Regretted.", RULE, "Regretted too."]
    cut_now(ADAPTER, session)
    with codex.app_server() as server:
        server.call("thread/unarchive", threadId=session.id)
    request = resumed(codex, session)
    assert [text in request.text for text in (RULE, "Regretted", middle(71))] == [True, False, False]


def test_a_subagent_is_a_session_with_a_parent(codex):
    spawn = call("collaboration/spawn_agent", {"task_name": "counter", "message": "Count.", "fork_turns": "none"})
    wait = call("collaboration/wait_agent", {"timeout_ms": 60_000})
    codex.provider.wants_scripted_reply = lambda request: (
        "/root/counter" not in request.headers["x-codex-turn-metadata"]
    )
    parent = session_of(ADAPTER, codex.ask("Delegate.", spawn, wait, say("Delegated.")).session_id)
    [child] = [session for scan in scans(ADAPTER) for session in scan.sessions if session.parent_id == parent.id]
    assert ADAPTER.read(child).first_request.origin == "agent"
    assert {message.origin for step in ADAPTER.read(parent).steps for message in step.after} == {"harness"}
    assert totals(*scans(ADAPTER)) == billed(codex.provider.requests)


def test_published_sessions_resume_smaller_after_a_cut_and_whole_after_undo(provider, corpus):
    codex = Codex(provider, model_provider="openai")
    provider.otherwise = lambda request: say("Done.", thinking="")
    shutil.copytree(corpus / "codex/sessions", codex.home / "sessions")
    sizes = []
    for session in [scan.sessions[0] for scan in scans(ADAPTER) if not scan.sessions[0].parent_id]:
        flags = ["--model", ADAPTER.read(session).steps[-1].model]
        whole = resumed(codex, session, flags=flags)
        cut = cut_now(ADAPTER, session, keep_steps=3)
        sizes.append((resumed(codex, session, flags=flags).prompt_tokens, whole.prompt_tokens))
        assert cut.id in provider.requests[-1].text
        ADAPTER.append_undo(session, cut.id)
        # The client shortens outputs further on a model that it no longer knows, but not inside a checkpoint.
        restored = resumed(codex, session, flags=flags)
        for item, original in zip(restored.items[: len(whole.items)], whole.items, strict=True):
            assert item == original or (item["call_id"] == original["call_id"] and "truncated" in str(original))
    after, before = map(sum, zip(*sizes, strict=True))
    print(f"{len(sizes)} sessions: {after / before:.1%} of their size")
    assert after < 0.4 * before


def test_an_answer_to_a_question_outlasts_a_cut(provider):
    codex = Codex(provider, model=PLAIN_MODEL)
    options = [{"label": label, "description": label} for label in ("Tabs", "Spaces")]
    question = {"id": "style", "header": "Style", "question": "Which style?", "options": options}
    provider.script(call("request_user_input", {"questions": [question]}), say("Planned."))
    with codex.app_server() as server:
        thread = server.call("thread/start")["thread"]["id"]
        planning = {"mode": "plan", "settings": {"model": PLAIN_MODEL}}
        server.turn(thread, "Plan it.", {"style": {"answers": ["Tabs", RULE]}}, collaborationMode=planning)
    codex.ask("Build it.", *work(71), session=thread)
    session = session_of(ADAPTER, thread)
    cut_now(ADAPTER, session)

    assert f"<user-message>\\nAnswer to question 1: Tabs; {RULE}\\n" in resumed(codex, session).text


def test_the_mode_folder_and_model_that_a_thread_has_reached_outlast_a_cut(provider):
    codex = Codex(provider, model="gpt-5.4")
    (folder := codex.project / "parser").mkdir()
    (folder / "AGENTS.md").write_text("NESTED-RULE")
    reached = {"cwd": str(folder), "collaborationMode": {"mode": "plan", "settings": {"model": PLAIN_MODEL}}}
    provider.script(say("Hello."), *work(71))
    with codex.app_server() as server:
        thread = server.call("thread/start")["thread"]["id"]
        server.turn(thread, "Hello.")
        server.turn(thread, "Plan it.", **reached)
    before = provider.requests[-1]
    cut_now(ADAPTER, session_of(ADAPTER, thread))
    with codex.app_server() as server:
        server.call("thread/resume", threadId=thread)
        server.turn(thread, "Go on.", **reached)
    after = provider.requests[-1]

    assert "[compact cut " in after.text
    for words in ("# Plan Mode", f"<cwd>{folder}</cwd>", "<model_switch>", "NESTED-RULE"):
        assert after.text.count(words) >= before.text.count(words) > 0, words
