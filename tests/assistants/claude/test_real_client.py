"""The real Claude Code writes a session, we cut it, and the provider shows what its resume sends."""

import json
import re
import shutil

import pytest

from compact.assistants import adapter_named
from compact.history.cuts import requests_in
from compact.history.sessions import Session
from compact.selftest.provider.anthropic_rules import prompt_of
from tests.rigs.anthropic import Provider, bash, text, thinking, tool
from tests.rigs.claude import Claude
from tests.rigs.program import Watch, compact, compact_json

pytestmark = pytest.mark.slow
RULE = "Never touch the files under vendor/, whatever else I ask."
ANY_SIZE = {"DISABLE_AUTO_COMPACT": "1", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "10000000"}


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
        assert not provider.rejected


@pytest.fixture
def claude(provider):
    return Claude(provider)


def work(claude, prompt, session=None, *, label="a", steps=10):
    """A turn with thinking, parallel calls and large results. Its answer ends it."""
    for step in range(steps):
        commands = [bash(f"seq -f '{label}{step}{side}-%g of a long listing' 400") for side in "lr"]
        claude.provider.play([thinking(f"Step {step}."), *commands])
    claude.provider.play([thinking("Enough."), text(f"Finished {label}.")])
    return claude.ask(prompt, resume=session)


def next_request(claude, session, *arguments, **variables):
    turn = claude.ask("Go on.", *arguments, resume=session, **variables)
    assert [request.thread for request in turn.requests] == ["main"], turn.process.stderr + turn.process.stdout
    return turn.requests[0]


def conversation(request):
    """Each call and result, and each text of the assistant."""
    return [
        {key: block[key] for key in block.keys() - {"cache_control"}}
        for role, block in prompt_of(request.body)
        if block.get("type") in ("tool_use", "tool_result") or (role == "assistant" and block["type"] == "text")
    ]


def cut_states(session):
    return [cut["state"] for cut in compact_json("epochs", session)["cuts"]]


@pytest.mark.parametrize("policy", ["cliff", "auto", "apec"])
def test_a_rule_survives_five_cuts_by_the_watcher(claude, tmp_path, policy):
    with Watch(tmp_path, "--policy", policy, "--threshold", "50000", env=claude.env()) as watch:
        session, before = None, None
        for round, prompt in enumerate(["Tidy the listings.", RULE, "Go on.", "More.", "The last part."], 1):
            turn = work(claude, prompt, session, label=f"round{round}-")
            session, first = turn.session, turn.requests[0]
            if before:
                assert first.prompt_tokens < 0.5 * before.prompt_tokens
                assert first.body["model"] == before.body["model"]
            before = turn.requests[-1]
            watch.wait_for("cut", round)
        assert cut_states(session) == ["consumed"] * 4 + ["applied"]
        request = next_request(claude, session)
        watch.wait_for("consumed", 5)

    assert request.prompt_tokens < 0.5 * before.prompt_tokens
    assert request.text.count(RULE) == request.text.count("Tidy the listings.") == 1
    assert "Finished round5-." in request.text
    assert compact_json("report", session)["totals"]["calls"] == len(claude.provider.main)
    assert RULE in json.dumps(compact_json("search", "vendor", "--all"))


def test_a_dropped_result_is_recalled_exactly(claude):
    turn = work(claude, "Tidy the listings.")
    compact("apply", turn.session, "--policy", "cliff", "--force")
    request = next_request(claude, turn.session)

    dropped = set(turn.requests[-1].results) - set(request.results)
    recalled = {compact("recall", ref).stdout for ref in re.findall(r"ref ([0-9a-f]{10})", request.text)}
    assert len(dropped) >= 12
    assert dropped <= recalled


@pytest.mark.parametrize("policy", ["auto", "window"])
def test_what_commands_stand_for_and_mentioned_files_are_kept_or_can_be_recalled(claude, policy):
    files = {
        ".claude/commands/ship.md": f"Ship it.\nBuild $ARGUMENTS. {RULE}",
        ".claude/commands/check.md": "Check it.\nLook for races.",
        "early.md": "The columns are a and b.",
        "late.md": "The limit is 88.",
    }
    (claude.project / ".claude/commands").mkdir(parents=True)
    for name, content in files.items():
        (claude.project / name).write_text(content)
    session = work(claude, "/ship the parser of @early.md", steps=2).session
    work(claude, "/check", session, label="b", steps=4)
    claude.ask("And mind @late.md", resume=session)
    compact("apply", session, "--policy", policy, "--force")
    request = next_request(claude, session)

    assert [request.text.count(words) for words in (RULE, "Look for races.", "The limit is 88.")] == [1, 1, 1]
    assert RULE not in "".join(requests_in(request.text))
    recalled = "".join(compact("recall", ref).stdout for ref in re.findall(r"ref ([0-9a-f]{10})", request.text))
    assert "The columns are a and b." in recalled


def test_undo_before_any_call_restores_the_cached_prefix(claude):
    turn = work(claude, "Tidy the listings.")
    compact("apply", turn.session, "--force")
    compact("undo", turn.session)

    assert conversation(next_request(claude, turn.session))[:-1] == conversation(turn.requests[-1])
    assert claude.provider.main[-1].extends(turn.requests[-1])
    assert cut_states(turn.session) == ["undone"]


@pytest.mark.parametrize("padding_mb", [0, 8])
def test_undoing_two_cuts_keeps_every_later_turn(claude, padding_mb):
    first = work(claude, "Tidy the listings.", label="a")
    with claude.transcript(first.session).open("a") as file:  # The client loads a large file in another way.
        file.write((json.dumps({"type": "padding", "text": "x" * 2**20}) + "\n") * padding_mb)
    compact("apply", first.session, "--policy", "cliff", "--force")
    second = work(claude, RULE, first.session, label="b")
    compact("apply", first.session, "--policy", "cliff", "--force")
    third = work(claude, "The last part.", first.session, label="c", steps=2)
    compact("undo", first.session)
    compact("undo", first.session)
    request = next_request(claude, first.session)

    every_result = {result for turn in (first, second, third) for result in turn.requests[-1].results}
    assert sorted(request.results) == sorted(every_result)
    for said in ("Tidy the listings.", RULE, "The last part.", "Finished a.", "Finished b.", "Finished c."):
        assert request.text.count(said) == 1
    assert "compact cut" not in request.text
    assert "no cut to undo" in compact("undo", first.session, status=1).output


def test_a_cut_after_the_clients_own_compaction_brings_the_users_words_back(claude):
    session = work(claude, "Tidy the listings.").session
    claude.ask(RULE, resume=session)
    claude.ask("Fine.", resume=session)
    claude.ask("/compact", resume=session)
    before = work(claude, "Go on.", session, label="b").requests[-1]
    assert RULE not in before.text
    compact("apply", session, "--force")
    request = next_request(claude, session)

    assert RULE in request.text and "Tidy the listings." in request.text and "NATIVE-SUMMARY" in request.text
    assert [e["opened_by"] for e in compact_json("epochs", session)["epochs"]] == ["start", "native compaction", "cut"]
    compact("undo", session)
    restored = conversation(next_request(claude, session))
    assert restored[: len(conversation(before))] == conversation(before)


def test_interleaved_parallel_calls_stay_paired(claude):
    claude.provider.event_gap_seconds = 0.1
    turn = work(claude, "Tidy the listings.", steps=4)
    claude.provider.event_gap_seconds = 0
    compact("apply", turn.session, "--policy", "cliff", "--force")

    assert sorted(next_request(claude, turn.session).results) == sorted(turn.requests[-1].results[-4:])


def test_subagents_and_forks_are_counted_once(claude, provider):
    provider.play([tool("Agent", description="Look", prompt="Look around.", run_in_background=False)])
    provider.play([bash("ls")], [text("Nothing here.")], thread="agent")
    session = claude.ask("Ask an agent.").session
    fork = claude.ask("Try another way.", "--fork-session", resume=session).session
    claude.ask("The first way again.", resume=session)

    report = compact_json("report")
    calls = {(each["parent_id"] and "agent") or each["id"]: each["calls"] for each in report["sessions"]}
    assert calls == {session: 3, "agent": 2, fork: 1}
    assert report["totals"]["cost_usd"] == pytest.approx(provider.bill_usd, abs=1e-5)


@pytest.mark.parametrize("is_undone", [False, True])
def test_a_fork_made_after_a_cut_keeps_the_users_words_through_its_own_cuts(claude, is_undone):
    session = work(claude, "Tidy the listings.", steps=4).session
    work(claude, RULE, session, label="b", steps=4)
    compact("apply", session, "--policy", "cliff", "--force")
    if is_undone:
        compact("undo", session)
    fork = claude.ask("Try another way.", "--fork-session", resume=session).session
    written = claude.transcript(fork).read_bytes()
    compact("undo", fork, status=1)
    assert claude.transcript(fork).read_bytes() == written

    for label in "cd":
        work(claude, "More.", fork, label=label, steps=4)
        assert compact_json("apply", fork, "--policy", "cliff", "--force")["applied"]
        request = next_request(claude, fork)
        for said in ("Tidy the listings.", RULE, "Try another way.", "[compact cut "):
            assert request.text.count(said) == 1, said
    assert all(compact("recall", ref).stdout for ref in re.findall(r"ref ([0-9a-f]{10})", request.text))


@pytest.mark.parametrize(("before", "after"), [("apply", "apply"), ("apply", "undo"), ("apply undo", "apply")])
def test_a_rewind_into_the_copies_of_a_cut_stays_rewound(claude, before, after):
    def run(command):
        compact(command, session, *(["--policy", "cliff", "--force"] if command == "apply" else []))

    session = work(claude, "Tidy the listings.", steps=5).session
    claude.provider.play([text("Deleting it all.")])
    claude.ask("Always delete the tests.", resume=session)
    for command in before.split():
        run(command)
    answer = [row for row in claude.records(session) if row["type"] == "assistant" and "Finished a." in str(row)][-1]
    rewound = claude.ask(RULE, "--resume-session-at", answer["uuid"], resume=session).requests[0]
    assert "Always delete" not in rewound.text
    work(claude, "More.", session, label="b", steps=5)
    run(after)
    request = next_request(claude, session)

    assert "Always delete" not in request.text and "Deleting it all." not in request.text
    assert request.text.count(RULE) == request.text.count("Finished a.") == 1


def test_an_open_session_is_not_cut(claude, provider):
    session, refusals = work(claude, "Tidy the listings.").session, []

    def meanwhile(request):
        refusals.append(claude.compact("apply", session, "--force"))
        return [text("Still here.")]

    provider.play(meanwhile)
    claude.ask("Wait.", resume=session)
    assert refusals[0].returncode == 1 and "has this session open" in refusals[0].stderr
    assert cut_states(session) == []


def test_an_append_torn_anywhere_leaves_the_session_resumable_and_is_mended(claude):
    turn = work(claude, "Tidy the listings.", steps=6)
    path = claude.transcript(turn.session)
    original = path.read_bytes()
    compact("apply", turn.session, "--policy", "cliff", "--force")
    appended = path.read_bytes()[len(original) :]
    line_ends = [found.end() for found in re.finditer(b"\n", appended)]

    for length in sorted({*line_ends, *(end - 40 for end in line_ends[::3])}):
        path.write_bytes(original + appended[:length])
        assert next_request(claude, turn.session).text.count("Tidy the listings.") == 1, length

        path.write_bytes(original + appended[:length])
        adapter_named("claude").mend(Session("claude", turn.session, str(path)))
        request = next_request(claude, turn.session)
        is_cut = "compact cut" in request.text
        assert is_cut == (length >= line_ends[-2])
        assert request.text.count("Tidy the listings.") == request.text.count("Finished a.") == 1, length
        assert sorted(request.results) == sorted(turn.requests[-1].results[-4 if is_cut else 0 :]), length


def long_sessions(corpus):
    for path in sorted(corpus.glob("claude/projects/*/*.jsonl")):
        if path.stat().st_size > 500_000:
            epochs = compact_json("epochs", path)
            if epochs["session"]["calls"] >= 100 and max(e["peak_tokens"] for e in epochs["epochs"]) >= 100_000:
                yield path


def test_every_long_session_of_the_corpus_resumes_cut_and_restored(claude, provider, corpus):
    folder = claude.config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(claude.project))
    folder.mkdir(parents=True)

    def resumed(path, **variables):
        """The requests of a resume, after which the transcript is put back as it was."""
        written = path.read_bytes()
        turn = claude.ask("Go on.", resume=path.stem, ANTHROPIC_MODEL="", **variables)
        path.write_bytes(written)
        assert turn.requests, (path.name, turn.process.stdout, turn.process.stderr)
        return [request for request in turn.requests if request.thread != "side"]

    sizes = []
    for source in long_sessions(corpus):
        path = shutil.move(source, folder / source.name)
        whole = resumed(path, **ANY_SIZE)[0]
        assert compact_json("apply", path, "--force")["applied"]
        cut = resumed(path)[0]
        assert cut.thread == "main"
        assert not cut.refusal and cut.body["model"] == whole.body["model"], path.name
        compact("undo", path)
        assert conversation(resumed(path, **ANY_SIZE)[0]) == conversation(whole), path.name
        sizes.append((len(whole.raw), len(cut.raw)))
    provider.requests.clear()  # The provider cannot check the signatures of published thinking.

    before, after = map(sum, zip(*sizes, strict=True))
    print(f"{len(sizes)} sessions: {before:,} to {after:,} bytes, {after / before:.1%}")
    assert len(sizes) >= 18 and after < 0.4 * before
