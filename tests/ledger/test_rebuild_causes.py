"""A rebuild gets a cause only from a record or from the usage."""

import json
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from compact.hooks.statusline import status_line
from tests.rigs.anthropic import Provider, bash
from tests.rigs.program import compact_json
from tests.rigs.proxy import Agent, Proxy
from tests.rigs.transcripts import Transcript, usage

MISS = usage(51_000, read=10_000)


def causes():
    return [rebuild["cause"] for session in compact_json("report")["sessions"] for rebuild in session["rebuilds"]]


@pytest.fixture
def transcript():
    transcript = Transcript(at=time.time() - 500)
    transcript.user("Fix the parser.")
    transcript.assistant("One.", used=usage(50_000))
    return transcript


@pytest.mark.parametrize(
    ("used", "fields", "cause"),
    [
        (MISS, {}, "unknown"),
        (MISS, {"version": "2.1.359"}, "client updated"),
        (MISS, {"effort": "high"}, "settings changed"),
        (MISS | {"speed": "fast"}, {}, "settings changed"),
        (usage(45_000, read=10_000), {}, "history shortened"),
        (usage(51_000), {}, "unknown"),
    ],
)
def test_what_a_transcript_shows(transcript, used, fields, cause):
    compact_json("report")
    transcript.assistant("Two.", used=used, **fields)
    assert causes() == [cause]


@pytest.mark.parametrize(("said", "cause"), [("system_changed", "system prompt changed"), ("unavailable", "unknown")])
def test_the_providers_diagnosis(transcript, said, cause):
    message = {"id": "m", "model": "claude-opus-4-5", "usage": MISS}
    transcript.record("assistant", message=message | {"diagnostics": {"cache_miss_reason": {"type": said}}})
    assert causes() == [cause]


@pytest.mark.parametrize(
    ("model", "cause"), [("claude-sonnet-4-5", "reasoning dropped"), ("claude-opus-4-5", "unknown")]
)
def test_older_models_drop_their_thinking_at_a_new_request(model, cause):
    transcript = Transcript()
    transcript.user("Fix the parser.")
    transcript.assistant({"type": "thinking", "thinking": "Hm."}, "One.", used=usage(50_000), model=model)
    transcript.user("Go on.")
    transcript.assistant("Two.", used=MISS, model=model)
    assert causes() == [cause]


def test_what_claude_code_tells_the_status_line(transcript):
    transcript.assistant("Two.", used=MISS)
    assert causes() == ["unknown"]
    cache = {"last_miss_at": transcript.at + 5, "last_miss_cause": {"causes": ["messages_rewritten"]}}
    status_line({"session_id": transcript.id, "prompt_cache": cache})
    assert causes() == ["messages changed"]


USER = ("response_item", {"type": "message", "role": "user", "content": []})


@pytest.mark.parametrize(
    ("between", "prompt", "cause"),
    [
        ([], 52_000, "provider miss"),
        ([USER], 52_000, "unknown"),
        ([USER], 50_100, "reasoning dropped"),
        ([("turn_context", {"model": "gpt-5.4", "effort": "high"}), USER], 52_000, "settings changed"),
        ([], 45_000, "history shortened"),
    ],
)
def test_what_a_rollout_shows(home, between, prompt, cause):
    def count(total, prompt):
        last = {"input_tokens": prompt, "cached_input_tokens": 2_000, "output_tokens": 500}
        info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": last}
        return "event_msg", {"type": "token_count", "info": info}

    lines = [("session_meta", {"id": "t"}), ("turn_context", {"model": "gpt-5.4", "effort": "low"}), USER]
    lines += [("response_item", {"type": "reasoning"}), count(50_000, 50_000), *between, count(50_000 + prompt, prompt)]
    rollout, now = home / ".codex/sessions/rollout.jsonl", datetime.now(UTC).isoformat()
    rollout.parent.mkdir(parents=True)
    rollout.write_text("".join(json.dumps({"timestamp": now, "type": t, "payload": p}) + "\n" for t, p in lines))
    assert causes() == [cause]


def test_what_the_proxy_sees():
    with Provider() as provider, Proxy(provider.url, "--policy", "none") as proxy:
        provider.answer = lambda request: [bash("make test")]
        agent = Agent(proxy.url)
        agent.work(5)
        for name, value in {"system": "Be brief.", "tools": [{"name": "Bash"}, {"name": "Read"}]}.items():
            agent.fields[name] = value
            agent.work(2)
        agent.messages[1]["content"].insert(0, {"type": "text", "text": "An afterthought."})
        agent.work()
    assert causes() == ["system prompt changed", "tools changed", "messages changed"]


def test_few_rebuilds_of_the_published_sessions_stay_unknown(corpus, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(corpus / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(corpus / "codex"))
    found = Counter(causes())
    assert found["unknown"] <= 19 and found["provider miss"] <= 18 and found.total() == 146
