"""Subscription limits: read, kept, shown, and fitted against list prices."""

import json
import os
import random
import time
from datetime import UTC, datetime
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.assistants.codex.limits import limits_in
from compact.hooks.statusline import status_line
from compact.reports.limits import FEWEST_STRETCHES, Fit, fitted, rates_of
from compact.workspace import open_workspace
from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import long_session

HOUR = 3_600


class Rollout:
    """Each call costs $0.25 at list prices."""

    def __init__(self, home, name="one", **meta):
        self.path, self.at, self.total = home / f".codex/sessions/{name}.jsonl", time.time() - 2 * HOUR, 0
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.resets_at = int(self.at + 5 * HOUR)
        self.write("session_meta", id=name, **meta)
        self.write("turn_context", model="gpt-5.4")

    def write(self, kind, **payload):
        line = {"timestamp": datetime.fromtimestamp(self.at, UTC).isoformat(), "type": kind, "payload": payload}
        with self.path.open("a") as file:
            print(json.dumps(line), file=file)

    def call(self, percent, seconds=10):
        self.at, self.total = self.at + seconds, self.total + 100_000
        used = {"total_token_usage": {"input_tokens": self.total}, "last_token_usage": {"input_tokens": 100_000}}
        window = {"used_percent": int(percent), "window_minutes": 300, "resets_at": self.resets_at + self.total % 3}
        self.write("event_msg", type="token_count", info=used, rate_limits={"limit_id": "codex", "primary": window})


def status(percent, hours_left=3, **more):
    windows = {"five_hour": {"used_percentage": percent, "resets_at": int(time.time() + hours_left * HOUR)}}
    return status_line({"session_id": "s", "rate_limits": windows, **more})


def limits():
    return compact_json("report")["limits"]


def nearly_spent(assistant, now=None):
    with open_workspace() as workspace:
        return workspace.ledger.limits.nearly_spent(assistant, now)


def test_the_status_line_shows_share_reset_and_when_it_runs_out():
    assert status(20).endswith("5-hour 20%, resets in 3.0 h")
    assert status(50).endswith("5-hour 50%, resets in 3.0 h, runs out in 2.0 h")
    assert status(100).endswith("5-hour 100%, resets in 3.0 h · to go on elsewhere: compact handoff here")
    assert status(10, hours_left=4.9).endswith("resets in 4.9 h"), "six minutes make no pace"
    assert "5-hour" not in status(50, hours_left=-1)


def test_what_the_status_line_hears_is_kept_and_an_idle_session_does_not_turn_it_back(tmp_path):
    status(40)
    assert nearly_spent("claude") is None
    status(92.5)
    idle = long_session(steps=1).path
    os.utime(idle, (time.time() - HOUR,) * 2)
    status(35, transcript_path=str(idle))

    [limit] = limits()
    assert (limit["name"], limit["used_percent"], limit["is_nearly_spent"]) == ("5-hour", 92.5, True)
    assert "Claude Code, 5-hour" in compact("report").output
    assert nearly_spent("claude").used_percent == 92.5
    assert nearly_spent("claude", time.time() + 4 * HOUR) is nearly_spent("codex") is None


def test_a_fit_finds_the_rate_and_the_history_outlives_the_rollout(home):
    rollout = Rollout(home)
    for number in range(150):
        rollout.call(number * 0.2)
        if number == 30:
            assert limits()[0]["fit"] == {"stretches": 1, "percent_per_usd": None, "low": None, "high": None}
            assert "Estimate" not in compact("report").output
    compact("report")
    rollout.path.unlink()

    assert limits()[0]["fit"]["percent_per_usd"] == pytest.approx(0.8)
    assert "Estimate: Codex's 5-hour limit holds about $125 at list prices." in compact("report").output


def test_use_elsewhere_in_a_pause_is_not_charged_to_our_calls(home):
    rollout, percent = Rollout(home), 0
    for number in range(160):
        is_pause = number % 40 == 39
        percent += 10 if is_pause else 0.25
        rollout.call(percent, seconds=2_000 if is_pause else 5)
    fit = limits()[0]["fit"]
    assert fit["low"] == fit["high"] == pytest.approx(1)


def test_scattered_rates_give_no_estimate(home):
    rollout, percent, chance = Rollout(home), 0, random.Random(1)
    for _ in range(12):
        calls = chance.choice([2, 30])
        for _ in range(calls):
            percent += 6 / calls if calls == 2 else 3 / calls
            rollout.call(percent + 0.01)
    fit = limits()[0]["fit"]
    assert fit["stretches"] >= FEWEST_STRETCHES and fit["percent_per_usd"] is None


def test_a_forks_copy_of_old_readings_is_not_news(home):
    origin = Rollout(home)
    origin.call(50)
    fork = Rollout(home, "fork", forked_from_id="one")
    fork.call(10, seconds=1)
    with open_workspace() as workspace:
        compact("report")
        assert [
            level.limit.used_percent for level in workspace.ledger.limits.levels(workspace.ledger.limits.newest()[0], 0)
        ] == [50]


NUMBERS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just(time.time() + HOUR)


@given(st.dictionaries(st.sampled_from(["used_percent", "window_minutes", "resets_at", "resets_in_seconds"]), NUMBERS))
def test_any_figures_give_a_sound_limit_or_none(window):
    now = time.time()
    assert all(limit.in_words(now) for limit in limits_in({"primary": window}, now))
    reported = {"used_percentage": window.get("used_percent"), "resets_at": window.get("resets_at")}
    assert status_line({"rate_limits": {"five_hour": reported}})


def test_published_sessions_whose_parallel_sessions_are_missing_get_no_estimate(corpus, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(corpus / "codex"))
    assert [(limit["used_percent"], limit["fit"]["percent_per_usd"]) for limit in limits()] == [(32, None)]
    with open_workspace() as workspace:
        [weekly] = workspace.ledger.limits.newest("codex")
        rates = rates_of(workspace, weekly._replace(period_seconds=5 * HOUR, at=weekly.at - 21 * 86_400))
    errors = [abs(median(rates[:index] + rates[index + 1 :]) / rate - 1) for index, rate in enumerate(rates)]
    assert median(errors) > 0.5 and fitted(rates) == Fit(stretches=6)
