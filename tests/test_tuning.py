"""`compact tune`, and the simulation of other caching that it rests on."""

import json

import pytest

from compact.assistants import adapter_named
from compact.config import load_config
from compact.locations import config_file
from tests.cli.test_controls import run
from tests.rigs.anthropic import Provider
from tests.rigs.claude import Claude
from tests.rigs.program import compact
from tests.rigs.transcripts import Transcript, tool_use, usage

SIZE = 100_000


def session_with(pause_seconds, *, hour, is_warm, calls=3):
    transcript = Transcript(at=1.78e9)
    transcript.user("Fix the parser.")
    for number in range(calls):
        transcript.assistant("Done.", used=usage(SIZE, SIZE * (is_warm and number > 0), output=0, hour=hour))
        transcript.at += pause_seconds
        transcript.user("Go on.")
    return transcript


def cost_usd(*flags):
    return json.loads(run("simulate", "--policy", "none", "--json", *flags))["policies"][0]["cost_usd"]


READ, WRITE, HOUR, KEEP = 0.05, 0.625, 1.0, 0.05 + 40 * 5e-6 + 20 * 25e-6


def test_a_shorter_lifetime_loses_the_cache_in_pauses_unless_they_are_kept_warm():
    session_with(600, hour=True, is_warm=True)
    assert cost_usd() == cost_usd("--cache-lifetime", "1h") == pytest.approx(HOUR + 2 * READ)
    assert cost_usd("--cache-lifetime", "5m") == pytest.approx(3 * WRITE)
    # Two calls in each pause, and four wasted at the end.
    assert cost_usd("--cache-lifetime", "5m", "--keep-warm", "4") == pytest.approx(WRITE + 2 * READ + 8 * KEEP)
    assert cost_usd("--cache-lifetime", "5m", "--keep-warm", "1") == pytest.approx(3 * WRITE + 3 * KEEP)


def test_tune_lists_the_largest_saving_first_and_changes_nothing(home):
    session_with(2_000, hour=False, is_warm=False, calls=6)
    first, *others = json.loads(run("tune", "--json"))["suggestions"]
    assert first["id"] == "claude-1h" and 'promptCacheTtl = "1h"' in first["change"]
    assert first["saving_usd_per_week"] == pytest.approx(6 * WRITE - HOUR - 5 * READ)
    assert all(other["saving_usd_per_week"] <= first["saving_usd_per_week"] for other in others)
    assert "is not published" in run("tune")
    assert not (config_file().exists() or (home / ".claude/settings.json").exists())
    run("tune", "--apply", "claude-1h")
    assert "claude-1h" not in [each["id"] for each in json.loads(run("tune", "--json"))["suggestions"]]


def test_a_change_is_taken_back_to_the_byte(home):
    (home / ".claude").mkdir()
    (settings := home / ".claude/settings.json").write_bytes(before := b'\xef\xbb\xbf{\r\n\t"theme":"dark"}')
    run("tune", "--apply", "claude-1h")
    run("tune", "--apply", "claude-5m+keep-warm")
    assert json.loads(settings.read_bytes())["promptCacheTtl"] == "5m" and load_config().keep_warm.calls == 4
    run("tune", "--undo", "claude-5m+keep-warm")
    assert settings.read_bytes() == before and not config_file().exists()
    assert "no change 'codex-5m'" in run("tune", "--apply", "codex-5m", code=1)


def test_only_the_setting_changes_and_changes_are_taken_back_in_any_order(home):
    (home / ".claude").mkdir()
    before = '{\n    "allow": ["a", "\\u00e9"],\n\n    "promptCacheTtl" : "1h",\n    "n": 1.10\n}'
    (settings := home / ".claude/settings.json").write_text(before)
    run("tune", "--apply", "claude-5m")
    assert settings.read_text() == before.replace("1h", "5m")
    run("tune", "--apply", "claude-subagents-1h")
    assert "nothing to take back" in run("tune", "--undo", "claude-1h")
    run("tune", "--undo", "claude-5m")
    run("tune", "--undo", "claude-subagents-1h")
    assert settings.read_text() == before


def test_a_change_that_cannot_be_made_whole_is_not_begun(home):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text("{,}")
    assert "not plain JSON" in run("tune", "--apply", "keep-warm+claude-5m", code=1)
    assert "twice" in run("tune", "--apply", "keep-warm+claude-5m+claude-1h", code=1)
    assert not config_file().exists()


def test_a_variable_that_beats_the_setting_is_named(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_PROMPT_CACHE_TTL", "1h")
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL is set" in compact("tune", "--apply", "claude-5m").stderr
    assert "is set" not in (said := compact("tune", "--apply", "claude-1h+keep-warm").stderr) and "billed" in said


@pytest.mark.parametrize("can_warm", [True, False])
def test_keep_warm_is_offered_only_where_a_route_can_do_it(monkeypatch, can_warm):
    monkeypatch.setattr(type(adapter_named("claude")), "continues_for_summaries", can_warm)
    session_with(400, hour=False, is_warm=False, calls=6)
    assert ("keep-warm" in [each["id"] for each in json.loads(run("tune", "--json"))["suggestions"]]) == can_warm


def test_a_server_that_was_never_used_is_named_with_its_cost():
    tools = [{"name": name, "description": "x" * 8_000} for name in ("mcp__shop__buy", "mcp__docs__read", "Bash")]
    for _ in range(3):
        transcript = Transcript(at=1.78e9)
        transcript.record("attachment", attachment={"type": "prompt_snapshot", "systemPrompt": ["Hi."], "tools": tools})
        transcript.user("Fix the parser.")
        transcript.assistant(tool_use("mcp__docs__read"), used=usage(10_000))
    found = json.loads(run("tune", "--json"))
    parts = {part["name"]: part for part in found["fixed_prompt"]}
    assert (parts["shop"]["was_used"], parts["docs"]["was_used"], parts["Bash"]["was_used"]) == (False, True, None)
    assert parts["shop"]["tokens"] == pytest.approx(2_000, rel=0.02)
    assert sum(part["cost_usd_per_week"] for part in found["fixed_prompt"]) == pytest.approx(3 * 0.0625)
    assert [each["what"] for each in found["suggestions"]] == [
        "Take out 1 MCP server that Claude Code never used: shop"
    ]


def test_claude_code_obeys_the_lifetime_and_records_its_prompts_parts():
    with Provider() as provider:
        claude = Claude(provider)
        (claude.project / "CLAUDE.md").write_text("Use tabs. " * 400)
        claude.compact("tune", "--apply", "claude-1h")
        (request,) = claude.ask("Hello.").requests
    assert request.reply["usage"]["cache_creation"]["ephemeral_1h_input_tokens"] > 10_000
    parts = json.loads(run("tune", "--json"))["fixed_prompt"]
    assert {"system prompt", "tool", "skill", "agent", "memory file"} <= {part["kind"] for part in parts}
    assert sum(part["tokens"] for part in parts if part["kind"] != "not recorded") > 0.7 * request.prompt_tokens
