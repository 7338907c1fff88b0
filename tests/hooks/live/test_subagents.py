"""The real OpenCode's subagents are sessions of their own, and its plugin cuts them."""

import json

import pytest

from tests.hooks.sessions import configure
from tests.rigs.plugged import OpenCode, OpenCode2, assert_append_only, marks, needles, output
from tests.rigs.scripted import call, say

pytestmark = pytest.mark.slow
TASK = "Count it all, and never use sudo."


@pytest.mark.parametrize(
    ("kind", "name", "field"), [(OpenCode, "task", "subagent_type"), (OpenCode2, "subagent", "agent")]
)
def test_opencode_cuts_a_subagent(provider, kind, name, field):
    configure('policy = "cliff"\nthreshold_tokens = 22000\n')
    client = kind(provider).with_plugin()
    delegate = call(name, {"description": "Count", "prompt": TASK, field: "general"})
    first, *requests, last = client.ask(
        "Delegate", delegate, *map(output, range(1, 9)), say("Eight."), say("OK.")
    ).requests

    assert marks(requests[-1]) and 1 not in needles(requests[-1]) and 8 in needles(requests[-1])
    assert all(request.text.count(TASK) == 1 for request in requests)
    assert_append_only(requests)
    assert_append_only([first, last])
    assert not marks(last) and "Eight." in last.text
    [report] = (row for row in json.loads(client.compact("report", "--json"))["sessions"] if row["parent_id"])
    assert {cut["state"] for cut in report["cuts"]} == {"consumed"}
