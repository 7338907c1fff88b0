"""The real client tells the plugin the plan's limits, and why its cache missed."""

import time
from http.server import BaseHTTPRequestHandler

import pytest

from tests.rigs.program import compact_json, wait_until

pytestmark = pytest.mark.slow
SUBSCRIBER = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy", "CLAUDE_CODE_SUBSCRIPTION_TYPE": "max"}


def test_limits_and_the_cause_of_a_miss_reach_the_report(claude, provider, monkeypatch):
    now = int(time.time())
    limits = {"status": "allowed", "5h-utilization": 0.415, "5h-reset": now + 7_200}
    end_headers = BaseHTTPRequestHandler.end_headers

    def with_limits(handler):
        for name, value in limits.items():
            handler.send_header(f"anthropic-ratelimit-unified-{name}", str(value))
        end_headers(handler)

    monkeypatch.setattr(BaseHTTPRequestHandler, "end_headers", with_limits)
    with claude.streaming(**SUBSCRIBER) as client:
        client.ask("Hello.")
        client.ask("Go on.")
        provider.advance(7_200)
        client.ask("Again.")

        def causes():
            return [rebuild["cause"] for rebuild in compact_json("report")["sessions"][0]["rebuilds"]]

        wait_until(lambda: causes() == ["provider miss"])
        client.process.stdin.close()
    assert [(limit["name"], limit["used_percent"]) for limit in compact_json("report")["limits"]] == [("5-hour", 41.5)]
