"""The real clients with their plugins, judged by the requests that the provider receives."""

import json
import re
import sys
import threading
from pathlib import Path

import pytest

from compact.hooks.pi import EVENTS
from compact.policies.focus_spans import INSTRUCTIONS, REMINDER
from tests.hooks.sessions import configure
from tests.rigs import anthropic
from tests.rigs.plugged import Hermes, OpenCode, Pi, assert_append_only, marks, needles, output
from tests.rigs.program import wait_until
from tests.rigs.scripted import call, run, say

pytestmark = pytest.mark.slow
CLIFF = 'policy = "cliff"\nthreshold_tokens = 22000\n'


def test_a_cut_is_sent_replayed_recalled_and_undone(client, provider):
    configure(CLIFF)
    first = client.ask("Count and never use sudo", *map(output, range(1, 9)), say("Counted."))
    cut = next(request for request in first.requests if marks(request))
    before = first.requests[first.requests.index(cut) - 1]
    assert cut.prompt_tokens < before.prompt_tokens
    assert 1 not in needles(cut) and needles(cut)[-1] == needles(before)[-1] + 1
    assert cut.text.count("Count and never use sudo") == 1 and "call the tool compact_recall" in cut.text
    assert not any(item.get("reasoning_content", "").strip() for item in cut.items)
    assert set(client.cut_states()) == {"consumed"}

    ref = re.search(r"result dropped: [^\]]*ref (\w+)", cut.text)[1]
    second = client.ask("Look again", call("compact_recall", {"ref": ref}), say("Seen."), session=first.session_id)
    assert marks(second.requests[0]) == marks(first.requests[-1])
    assert_append_only(first.requests + second.requests)
    assert "needle-1001" in second.requests[-1].items[-1]["content"]
    assert client.compact("recall", ref).strip() == client.history().steps[0].calls[0].result.text.strip()

    for _ in client.cut_states():
        client.compact("undo", first.session_id)
    third = client.ask("Go on", output(9), say("Done."), session=first.session_id)
    assert not marks(third.requests[0]) and needles(third.requests[-1]) == [*range(1, 9), 1, 9]
    assert not any(item.get("reasoning_content", "").strip() for item in third.requests[0].items)
    assert_append_only(third.requests)
    history = client.history()
    assert len(history.steps) == 13 and not history.compactions
    assert [m.text for step in history.steps for m in step.after] == ["Look again", "Go on"]
    assert not [r.rejection for r in provider.requests if r.rejection and r.body.get("messages")]


def test_without_our_program_the_cut_stays_and_the_assistant_carries_on(client):
    configure(CLIFF)
    first = client.ask("Count", *map(output, range(1, 9)), say("Counted."))
    (link,) = Path.home().glob(".*/**/compact/program.js*")
    link.write_text(link.read_text().replace(sys.executable, "/removed/python"))
    second = client.ask("Go on", *map(output, range(9, 14)), say("Done."), session=first.session_id)
    assert len(second.requests) == 6 and marks(second.requests[-1]) == marks(first.requests[-1]) != []
    assert_append_only(first.requests + second.requests)


@pytest.mark.parametrize("client", [Pi, Hermes], indirect=True)
def test_a_failing_program_changes_no_request_and_logs_why(client, tmp_path):
    configure("policy = not toml")
    turn = client.ask("Count", output(1), output(2), say("Counted."))
    assert needles(turn.requests[-1]) == [1, 2]
    assert "not valid TOML" in (tmp_path / "compact/compact.log").read_text()


def test_what_one_session_learned_is_told_to_the_next_and_can_be_searched(client):
    rule = "Never edit the files under vendor/ by hand"
    client.ask(rule, run("echo hello"), say("Understood."))
    wait_until(lambda: "vendor" in client.compact("search", "vendor", "--json"))
    turn = client.ask("Tidy up", call("compact_wiki_search", {"query": "vendor"}), say("Tidied."))
    assert rule in turn.requests[0].text and "vendor" in turn.requests[1].items[-1]["content"]
    assert client.history().first_request.text == "Tidy up"


def test_focus_reminds_the_agent_and_drops_the_span_that_it_completes(client):
    configure('policy = "focus"\n[policies.focus]\nreminder_calls = 3\n')
    notes = {"tried": "Counting", "learned": "It ends at a thousand", "outcome": "Done"}
    start, complete = call("compact_start_focus", {"goal": "Count"}), call("compact_complete_focus", notes)
    turn = client.ask("Count", start, *map(output, range(1, 5)), complete, output(5), say("Counted."))
    assert INSTRUCTIONS[:60] in turn.requests[0].text and turn.requests[5].text.count(REMINDER) == 1
    assert needles(turn.requests[-1]) == [5] and "It ends at a thousand" in turn.requests[-1].text
    assert_append_only(turn.requests)


def test_the_assistants_own_compaction_after_a_cut_summarises_the_cut_and_later_cuts_still_work(client, provider):
    configure(CLIFF)
    provider.otherwise = lambda request: say("NATIVE-SUMMARY")
    first = client.ask("Count", *map(output, range(1, 9)), say("Counted."))
    configure('policy = "none"')
    more = [
        *map(output, range(9, 29)),
        run("true", prompt_tokens=195_000),
        say("Full.", prompt_tokens=195_000 * (client.name == "pi")),
    ]
    seen = len(provider.requests)
    client.ask("More", *more, session=first.session_id)
    configure(CLIFF)
    last = client.ask("Again", *map(output, range(29, 37)), say("Done."), session=first.session_id).requests[-1]
    summarised = "".join(request.text for request in provider.requests[seen:] if not request.offers_tools)
    assert "shortened by the program" in summarised
    assert marks(last) not in ([], marks(first.requests[-1]))
    assert all(words in last.text for words in ("Count", "More", "Again", "NATIVE-SUMMARY"))
    assert sum(len(step.calls) for step in client.history().steps) == 37


@pytest.mark.parametrize("policy", ["auto", "summary", "pec", "mask", "window"])
def test_each_policy_cuts(provider, policy):
    configure(f'policy = "{policy}"\nwindow_tokens = 50000\noutput_reserve_tokens = 0\nthreshold_tokens = 40000\n')
    turn = Pi(provider).with_plugin().ask("Count", *map(output, range(1, 19)), say("Counted."))
    assert marks(turn.requests[-1]) and 1 not in needles(turn.requests[-1])
    assert_append_only(turn.requests)
    assert not provider.rejections


@pytest.mark.parametrize("policy", ["async", "apec"])
def test_a_background_summary_holds_up_no_call(provider, policy):
    summariser = f'[summariser]\nkind = "openai"\nmodel = "small"\nurl = "{provider.url}/v1"\n'
    configure(f'policy = "{policy}"\nthreshold_tokens = 55000\n{summariser}')
    release = threading.Event()
    provider.otherwise = lambda request: say("WRITTEN-MEANWHILE", wait_for=release)
    pi = Pi(provider).with_plugin()
    first = pi.ask("Count", *map(output, range(1, 23)), say("Counted."))
    assert not marks(first.requests[-1]) and pi.cut_states() == ["started"]
    release.set()
    wait_until(lambda: pi.cut_states() == ["ready"])
    second = pi.ask("Go on", say("Done."), session=first.session_id)
    assert "WRITTEN-MEANWHILE" in second.requests[0].text and 1 not in needles(second.requests[0])
    assert pi.cut_states() == ["consumed"]


@pytest.mark.parametrize("kind", [OpenCode, Pi, Hermes])
def test_a_cut_keeps_the_rules_of_the_responses_api(provider, kind):
    configure(CLIFF)
    turn = kind(provider, api="responses").with_plugin().ask("Count", *map(output, range(1, 9)), say("Counted."))
    assert len(turn.requests) == 9 and not any(request.rejection for request in turn.requests)
    cut = next(request for request in turn.requests if marks(request))
    assert not [item for item in cut.items if item.get("type") == "reasoning"]


@pytest.mark.parametrize("kind", [OpenCode, Pi])
def test_bound_thinking_is_accepted_through_a_cut_a_fork_and_an_undo(kind):
    configure(CLIFF)
    command = {"command": "seq 3000", "description": "Counts"}
    work = [[anthropic.thinking(f"Thought {number}."), anthropic.tool("bash", **command)] for number in range(8)]
    done = [anthropic.thinking("Enough."), anthropic.text("Done.")]
    with anthropic.Provider() as provider:
        client = kind(provider, api="messages").with_plugin()
        first = client.ask("Count", *work, done)
        flags = ("--fork", "-s", first.session_id) if kind is OpenCode else ("--fork", first.session_id)
        fork = client.ask("Elsewhere", work[0], done, flags=flags)
        client.compact("undo", first.session_id)
        undone = client.ask("Go on", work[0], done, session=first.session_id)
    assert not provider.rejected
    assert (
        marks(first.requests[-1]) and marks(fork.requests[0]) and marks(undone.requests[0]) != marks(first.requests[-1])
    )
    assert all(b'"signature"' in turn.requests[-1].raw for turn in (fork, undone))


def test_a_cut_that_no_request_carried_is_not_consumed(provider):
    pi = Pi(provider)
    first = pi.ask("Count", *map(output, range(1, 11)), say("Counted."))
    configure(CLIFF)
    history = pi.history()
    question = {"session_id": first.session_id, "transcript_path": history.session.path}
    assert not EVENTS["before-call"]("pi", question | {"newest_ids": ["another step"]})["view"]["blocks"]
    assert EVENTS["before-call"]("pi", question | {"newest_ids": [history.steps[-1].id]})["view"]["blocks"]
    second = pi.ask("Go on", output(9), say("Done."), session=first.session_id)
    assert not marks(second.requests[0]) and pi.cut_states() == ["applied"]


def test_a_rewind_into_the_tail_keeps_the_cut(provider):
    configure(CLIFF)
    pi = Pi(provider).with_plugin()
    first = pi.ask("Count", *map(output, range(1, 11)), say("Counted."))
    kept = needles(first.requests[-1])[0]
    path = Path(pi.history().session.path)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: next(i for i, line in enumerate(lines) if f"needle-{kept * 1001}" in line) + 1]))
    (request,) = pi.ask("Go on", say("Done."), session=first.session_id).requests
    assert marks(request) == marks(first.requests[-1]) != [] and needles(request) == [kept]


@pytest.mark.parametrize(
    ("client", "pattern"), [(OpenCode, "*3d0892*.json"), (Pi, "*ffae836b*.jsonl")], indirect=["client"]
)
def test_a_published_session_resumes_cut_with_its_first_and_newest_requests(client, pattern, corpus):
    configure("threshold_tokens = 80000")
    (path,) = corpus.rglob(pattern)
    if client.name == "opencode":
        client.run("import", path)
        session, flags = path.stem, ("--model", "loopback/gpt-5")
    else:
        path.write_text(path.read_text().replace('"cwd":"/Users/user/workspaces/pi-mono"', f'"cwd":"{client.project}"'))
        session, flags = str(path), ()
    (request,) = client.ask("Sum up", say("Done."), session=session, flags=flags).requests
    assert marks(request) and not request.rejection and request.prompt_tokens < 60_000
    history = client.history()
    typed = [m.text for m in (*history.opening, *(m for s in history.steps for m in s.after)) if m.origin == "user"]
    assert all(json.dumps(text, ensure_ascii=False)[1:-1] in request.text for text in (typed[0], *typed[-5:]))
