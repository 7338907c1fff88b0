"""Every billed token counts once and at its price, or the sum is marked partial."""

import json
import os
import sqlite3
import time
import uuid
from contextlib import closing

import pytest

from compact.assistants import adapter_named
from compact.history.usage import Usage
from compact.ledger.migrations import MIGRATIONS
from compact.ledger.prices import PriceList
from compact.locations import ledger_file, state_dir
from compact.wire.dialects.base import openai_usage
from tests.rigs.anthropic import Provider
from tests.rigs.openai import OpenAI
from tests.rigs.program import compact, compact_json
from tests.rigs.proxy import Agent, Proxy
from tests.rigs.scripted import run
from tests.rigs.transcripts import Transcript, long_session, tool_use, usage

LONG_ID = "msg_00000000000000000000000000"


@pytest.fixture
def transcript():
    transcript = Transcript(at=time.time() - 50_000)
    transcript.user("Fix the parser.")
    return transcript


def totals(*keys):
    found = compact_json("report")["totals"]
    return tuple(found[key] for key in keys) if len(keys) > 1 else found[keys[0]]


def plain(prompt, output=0, **more):
    return {"input_tokens": prompt, "output_tokens": output, **more}


def answer(transcript, used, *, id, content=None, model="claude-opus-4-5", message=(), **fields):
    blocks = [content or {"type": "text", "text": "Yes."}]
    body = {"id": id, "role": "assistant", "model": model, "content": blocks, "usage": used, **dict(message)}
    transcript.record("assistant", message=body, **fields)


def test_an_advisor_is_billed_at_its_own_price_and_is_no_part_of_the_context(transcript):
    rounds = [
        plain(1_000, 100, type="message"),
        plain(100_000, 4_000, type="advisor_message", model="claude-opus-4-7"),
        plain(1_200, 100, type="message"),
    ]
    id = transcript.assistant("Asking.", used=plain(1_000, 1), model="claude-sonnet-4-6")
    compact("report")
    transcript.assistant("Done.", id=id, used=plain(2_200, 200, iterations=rounds), model="claude-sonnet-4-6")

    assert totals("input_tokens", "output_tokens", "cost_usd") == (102_200, 4_200, 0.6096)
    assert compact_json("report")["sessions"][0]["context_tokens"] == 1_200
    assert adapter_named("claude").read(transcript.session).steps[0].usage.prompt_tokens == 1_200


def test_the_providers_compaction_is_billed(transcript):
    rounds = [plain(180_000, 3_000, type="compaction"), plain(20_000, 1_000, type="message")]
    transcript.assistant("Done.", used=plain(20_000, 1_000, iterations=rounds))
    assert totals("cost_usd", "cost_is_partial") == (1.1, False)


@pytest.mark.parametrize(("output", "expected"), [(1_000, (0.105, False)), (0, (0.005, True))])
def test_a_declined_attempt_is_billed_if_it_had_output(transcript, output, expected):
    rounds = [plain(5_000, output, type="message", model="claude-fable-5"), plain(1_000, type="fallback_message")]
    transcript.assistant("Done.", used=plain(1_000, iterations=rounds))
    assert totals("cost_usd", "cost_is_partial") == expected


@pytest.mark.parametrize(
    ("model", "terms", "expected"),
    [
        ("claude-opus-4-8", {"speed": "standard", "service_tier": "standard", "inference_geo": "global"}, (0.5, False)),
        ("claude-opus-4-8", {"speed": "fast"}, (1, False)),
        ("claude-opus-4-8", {"speed": "fast", "inference_geo": "us"}, (1.1, False)),
        ("claude-opus-4-8", {"service_tier": "batch"}, (0.25, False)),
        ("claude-opus-4-8", {"service_tier": "priority"}, (0.5, True)),
        ("claude-opus-4-8", {"server_tool_use": {"web_search_requests": 3}}, (0.53, False)),
        ("claude-opus-4-8-fast", {}, (1, False)),
        ("claude-opus-4-6", {"speed": "fast"}, (0.5, True)),
        ("claude-opus-4-8", {"speed": "a-tier-of-the-future"}, (0.5, True)),
    ],
)
def test_tiers_and_fees(transcript, model, terms, expected):
    transcript.assistant("Done.", used=plain(100_000, **terms), model=model)
    assert totals("cost_usd", "cost_is_partial") == expected


def test_a_simulation_starts_from_the_same_bill(transcript):
    advice = [plain(100_000, type="advisor_message", model="claude-opus-4-7"), plain(100_000, type="message")]
    for terms in ({}, {"speed": "fast"}, {"iterations": advice}):
        transcript.assistant("Done.", used=plain(100_000, **terms), model="claude-opus-4-8")
        transcript.user("Go on.")
    [policy] = compact_json("simulate", "--policy", "none")["policies"]
    assert (policy["bill_usd"], policy["cost_usd"], totals("cost_usd")) == pytest.approx((2.5, 2.5, 2.5))


def test_an_output_count_from_the_start_of_the_stream_makes_the_sum_partial_until_the_last_comes(transcript):
    long = {"type": "text", "text": "word " * 400}
    answer(transcript, plain(1_000, 2), id=LONG_ID, content=long, message={"stop_reason": None})
    assert totals("cost_is_partial", "underpriced_calls") == (True, 1)
    assert "Counted low" in compact("report").output

    answer(transcript, plain(1_000, 450), id=LONG_ID, message={"stop_reason": "end_turn"})
    assert totals("calls", "output_tokens", "cost_is_partial") == (1, 450, False)


def test_the_unrecorded_call_that_wrote_a_native_summary_makes_the_sum_partial(transcript):
    transcript.assistant("Done.")
    transcript.compact_natively("So far.")
    assert totals("calls", "calls_without_usage", "cost_is_partial") == (1, 1, True)


@pytest.mark.parametrize("is_parent_newer", [True, False])
def test_a_side_question_does_not_repeat_its_parents_answer(transcript, is_parent_newer):
    answer(transcript, plain(50_000), id=LONG_ID, requestId="req_parent")
    side = Transcript("agent-aside_question-1a2b3c", folder=transcript.path.with_suffix("") / "subagents")
    marks = {"isSidechain": True, "sessionId": transcript.id}
    answer(side, plain(50_000), id=LONG_ID, requestId="req_again", **marks)
    side.assistant("Yes.", used=plain(700), **marks)
    os.utime(side.path if is_parent_newer else transcript.path, (1, 1))

    sessions = compact_json("report")["sessions"]
    assert {bool(each["parent_id"]): each["input_tokens"] for each in sessions} == {False: 50_000, True: 700}


@pytest.mark.parametrize("id", ["relay", LONG_ID])
@pytest.mark.parametrize("request_ids", [lambda: None, lambda: "req", lambda: f"req_{uuid.uuid4().hex}"])
@pytest.mark.parametrize("is_followed", [False, True])
def test_a_gateway_that_gives_every_answer_one_id(id, request_ids, is_followed):
    for number in range(2):
        transcript = Transcript(at=time.time() - 50_000 + number * 1_000)
        transcript.user("Go.")
        for turn in range(1, 4):
            calls, request_id = [tool_use("Bash", command="ls") for _ in range(2)], request_ids()
            # A slow stream: the first result comes before the second call.
            for call in calls:
                answer(transcript, plain(1_000 * turn + number), id=id, content=call, requestId=request_id)
                transcript.result(call, "a.py")
                if is_followed:
                    compact("report", "--json")
    fork = Transcript()
    fork.write(transcript.path.read_bytes())

    assert totals("calls", "input_tokens") == (6, 12_003)
    assert [len(step.calls) for step in adapter_named("claude").read(transcript.session).steps] == [2, 2, 2]


def test_two_runs_of_one_prompt_behind_such_a_gateway_are_two_calls():
    for number in range(2):
        answer(Transcript(at=time.time() - 500 * number), plain(1_000), id="relay")
    assert totals("calls") == 2


def test_a_session_with_one_id_is_cut_and_the_cut_undone(transcript):
    for step in range(30):
        call = tool_use("Read", file_path=f"/projects/app/{step}.py")
        answer(transcript, usage(5_000 + 2_000 * step), id="relay", content=call)
        transcript.result(call, f"x = {step}\n" * 1_000)
    read = lambda: adapter_named("claude").read(transcript.session)  # noqa: E731
    steps = read().steps

    compact("apply", "last", "--force")
    assert read().steps == steps and 0 < read().compactions[0].first_kept < 30
    compact("undo", "last")
    assert (read().steps, read().compactions, totals("calls")) == (steps, (), 30)


@pytest.mark.parametrize(
    ("name", "provider", "usd"),
    [
        ("anthropic/claude-sonnet-4.5", "", 3),
        ("anthropic/claude-4.5-sonnet-20250929", "", 3),
        ("anthropic/claude-opus-4.6:online", "openrouter", 5),
        ("claude-sonnet-4-5@20250929", "", 3),
        ("vertex_ai/claude-sonnet-4-5@20250929", "", 3),
        ("global.anthropic.claude-opus-4-6-v1", "", 5),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "", 3.3),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0[1m]", "", 3.3),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-5-20250929-v1:0", "", 3.3),
        ("databricks-claude-sonnet-4-5", "", 3),
        ("openai/gpt-5.4", "", 2.5),
        ("gpt-5.4-fast", "openai", 5),
        ("models/gemini-2.0-flash", "", 0.1),
        ("claude-opus-5-6", "", 4),
        ("deepseek-r1:8b", "", None),
        ("openai/gpt-oss-120b", "lmstudio", None),
        ("anthropic/claude-sonnet-4.5:free", "", None),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2c3", "", None),
    ],
)
def test_spellings_of_model_names(name, provider, usd):
    prices = PriceList().prices(name, provider, at=1_798_000_000)
    assert (prices and pytest.approx(prices.input)) == usd


def test_a_local_model_saves_tokens_and_leaves_the_total_known():
    def cut(model):
        transcript = long_session(at=time.time() - 50_000)
        transcript.path.write_text(transcript.path.read_text().replace("claude-opus-4-5", model))
        compact("apply", transcript.id, "--force")
        transcript.resume(20_000)
        transcript.at = time.time()
        transcript.user("Go on.")
        transcript.assistant("Done.", model=model)

    cut("qwen3-coder:30b")
    assert totals("cut_saving_usd") is None and "K tokens, estimated" in compact("report").output

    cut("claude-opus-4-5")
    usd, is_partial, unpriced = totals("cut_saving_usd", "cut_saving_is_partial", "unpriced_cut_saving_tokens")
    assert usd > 0 and is_partial and 0 < unpriced < totals("cut_saving_tokens")
    assert "tokens on models of unknown price" in compact("report").output


def test_the_former_folder_and_linked_folders_are_read_once(home):
    projects = home / ".claude/projects"
    for folder in (home / ".config/claude/projects/-a", home / "synced", projects / "-c"):
        transcript = Transcript(folder=folder)
        transcript.assistant("Done.")
    for name, target in {"-b": home / "synced", "-b2": home / "synced", "-a": projects / "-c", "-up": home}.items():
        (projects / name).symlink_to(target)
    (home / "synced/loop").symlink_to(projects)

    assert totals("calls") == len(list(adapter_named("claude").find())) == 3
    assert transcript.path.as_posix() in adapter_named("claude").find()


def test_a_ledger_of_the_first_release_keeps_its_calls_and_loses_its_repeats(transcript):
    id = transcript.assistant("Done.", used=plain(100_000, speed="fast"), model="claude-opus-4-8")
    stored = {f"{id}:req_{id}": 100_000, f"{id}:req_again": 100_000, "m1:req_1": 30}
    stored |= {f"{LONG_ID}:req_copy": 0, f"{LONG_ID}:req_1": 1, f"{LONG_ID}:req_2": 2}
    ledger_file().parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(ledger_file())) as ledger, ledger:
        ledger.executescript(f"{''.join(MIGRATIONS[:3])} PRAGMA user_version = 3;")
        ledger.execute(
            "INSERT INTO sessions VALUES (1, 'claude', ?, '', '', '', '', '', '', 0, 0, 0, 0, '', 0, 0)",
            [transcript.id],
        )
        row = "?, 1, ?, 'claude-opus-4-8', '', 0, 0, ?, 0, 0, 0, 0, 0, 0"
        ledger.executemany(f"INSERT INTO calls VALUES ({row})", [(k, transcript.at, n) for k, n in stored.items()])
        status = transcript.path.stat()
        stamp = f"{status.st_size} {status.st_ino} {status.st_mtime_ns}"
        ledger.execute("INSERT INTO transcripts VALUES (?, 'claude', ?, x'', 0)", (str(transcript.path), stamp))

    assert totals("calls", "input_tokens", "cost_usd") == (4, 100_033, 1.000165)


def test_an_old_sqlite_is_refused(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert "has SQLite 3.31.1, and compact needs 3.35.0" in compact("report", status=1).output
    assert not ledger_file().exists()


def test_codex_priority_tier_searches_and_an_unreported_call(home):
    def count(total, last):
        used = {"total_token_usage": plain(total), "last_token_usage": plain(last)}
        return "event_msg", {"type": "token_count", "info": used}

    def write(*lines):
        with rollout.open("a") as file:
            for kind, payload in lines:
                print(json.dumps({"timestamp": "2026-11-01T10:00:00Z", "type": kind, "payload": payload}), file=file)

    rollout = home / ".codex/sessions/rollout.jsonl"
    rollout.parent.mkdir(parents=True)
    write(("session_meta", {"id": "t"}), ("turn_context", {"model": "gpt-5.4"}), count(100_000, 100_000))
    write(("event_msg", {"type": "thread_settings_applied", "thread_settings": {"service_tier": "priority"}}))
    assert totals("cost_usd") == 0.25

    write(("response_item", {"type": "web_search_call", "action": {"type": "search"}}), count(200_000, 100_000))
    assert totals("cost_usd", "cost_is_partial") == (0.76, False)

    write(count(400_000, 100_000))
    assert totals("cost_is_partial")


def test_a_simulation_counts_the_calls_of_a_fork_once():
    origin = long_session(at=time.time() - 50_000)
    cached = adapter_named("claude").read(origin.session).steps[-1].usage.cache_read_tokens
    for goes_on in (True, False):
        fork = Transcript(at=origin.at)
        fork.write(origin.path.read_bytes())
        if goes_on:
            # Its first call is as large as the origin's last.
            fork.resume(origin.prompt_tokens)
            fork.cached_tokens = cached
            fork.user("One more thing.")
            fork.assistant("Done.")

    [simulated] = compact_json("simulate", "--policy", "none")["policies"]
    assert totals("calls") == simulated["calls"] == 32
    assert totals("cost_usd") == pytest.approx(simulated["bill_usd"]) == pytest.approx(simulated["cost_usd"], rel=0.01)


@pytest.mark.parametrize(
    ("settings", "version", "compacts"),
    [
        ({}, "2.1.358", True),
        ({}, "2.1.200", False),
        ({"idleCompaction": False}, "2.1.358", False),
        ({"env": {"CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS": "400000"}}, "2.1.358", False),
    ],
)
def test_the_baseline_compacts_in_a_pause_where_claude_code_would(home, settings, version, compacts):
    transcript = long_session(at=time.time() - 50_000, version=version)
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    transcript.assistant("Large.", used=usage(300_000, hour=True))
    compact("apply", "last", "--force")
    transcript.resume(40_000)
    transcript.at = time.time()
    transcript.user("Go on.")
    transcript.assistant("Done.", used=usage(40_000, hour=True))

    real = 0.04 * 10
    # It reads 300K from the cache for a 4K summary, and writes that after the fixed 5K. Or it writes all anew.
    baseline = 0.3 * 0.5 + 0.004 * 25 + 0.005 * 0.5 + 0.004 * 10 if compacts else 0.3 * 10
    assert totals("cut_saving_usd") == pytest.approx(baseline - real, abs=0.02)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 600}, "total_tokens": 1_050}, Usage(400, 50, 600)),
        ({"prompt_cache_hit_tokens": 600}, Usage(400, 50, 600)),
        ({"cached_tokens": 600, "cache_creation_input_tokens": 300}, Usage(100, 50, 600, 300)),
        ({"total_tokens": 1_250}, Usage(1_000, 250)),
    ],
)
def test_counts_of_providers_that_imitate_openai(more, expected):
    counters = {"prompt_tokens": 1_000, "completion_tokens": 50, **more}
    assert openai_usage(counters, "prompt_tokens", "completion_tokens") == expected


def test_the_proxy_bills_an_advisor_once_beside_the_transcript(transcript):
    rounds = [plain(1_000, 100, type="message"), plain(9_000, 400, type="advisor_message", model="claude-opus-4-7")]
    used = plain(1_000, 100, iterations=rounds)
    with Provider() as provider, Proxy(provider.url, "--policy", "none") as proxy:
        serve = provider.serve

        def with_an_advisor(request):
            serve(request)
            request.reply["usage"] = used

        provider.serve = with_an_advisor
        Agent(proxy.url).send()
    assert totals("calls", "input_tokens") == (2, 10_000)
    answer(transcript, used, id=provider.requests[0].reply["id"], model="claude-opus-5-5")
    assert totals("calls", "input_tokens") == (2, 10_000)


@pytest.mark.parametrize("ttl", ["30m", "12h"])
def test_openais_long_cache_lifetime_is_counted_low_and_keeps_a_pause_from_looking_cold(ttl):
    def with_writes(request, reply):
        answer = render(request, reply)
        answer["usage"]["input_tokens_details"]["cache_write_tokens"] = request.prompt_tokens - request.cached_tokens
        return answer

    with OpenAI() as provider:
        render, provider.render, provider.otherwise = provider.render, with_writes, lambda request: run("make")
        with Proxy(provider.url, "--policy", "none") as proxy:
            agent = Agent(proxy.url, "responses", model="gpt-5.6", prompt_cache_options={"ttl": ttl})
            agent.work(30)
        [path] = (state_dir() / "proxied").iterdir()
        records = [json.loads(line) for line in path.read_text().splitlines()]
        for call in (record["call"] for record in records if "call" in record):
            call[2] -= 7_200
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        with Proxy(provider.url) as proxy:
            agent.url = proxy.url
            agent.work()
    assert totals("cost_is_partial") == (ttl == "12h")
    assert ("cold" in proxy.said) == (ttl == "30m")
