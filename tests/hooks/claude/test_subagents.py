"""The real Claude Code's subagents, judged by the requests that the provider receives and by its bills."""

import json
import re
from collections import defaultdict

import pytest

from tests.hooks.sessions import cut_id_in, cut_positions, ours, output_of, wait_for_workers, work
from tests.rigs.anthropic import Provider, bash, text, tool
from tests.rigs.claude import Claude
from tests.rigs.plugged import write_json

pytestmark = pytest.mark.slow
CLIFF = {"COMPACT_POLICY": "cliff", "COMPACT_THRESHOLD": "24000"}
TASK = "Look at every part, and never touch the vendor folder."


def delegate(prompt=TASK, **more):
    return tool("Agent", **{"description": "Look", "prompt": prompt, "run_in_background": False, **more})


def of_agents(requests):
    return [request for request in requests if request.thread == "agent"]


def subagent_reports(claude):
    wait_for_workers(claude.home)
    return [row for row in json.loads(claude.compact("report", "--json").stdout)["sessions"] if row["parent_id"]]


def assert_no_paid_compaction(provider):
    assert not provider.rejected
    assert all(request.thread != "compaction" for request in provider.requests)


def test_the_saving_reported_for_a_cut_subagent_matches_the_bills(claude, provider, tmp_path):
    def run(client, **variables):
        client.provider.play([delegate()])
        client.provider.play(*work(client, range(24), lines=300), [text("All parts are fine.")], thread="agent")
        return of_agents(client.ask("Delegate.", **variables).requests)

    with Provider() as other:
        uncut = run(Claude(other, tmp_path / "uncut"))
    requests = run(claude, COMPACT_POLICY="auto")
    positions, [report] = cut_positions(requests), subagent_reports(claude)
    bill_usd, uncut_usd = (sum(request.cost_usd for request in each) for each in (requests, uncut))
    print(
        f"\n{len(positions)} cuts, peak {max(request.prompt_tokens for request in requests):,} tokens against "
        f"{uncut[-1].prompt_tokens:,}, bill ${bill_usd:.3f} against ${uncut_usd:.3f}, "
        f"saving ${uncut_usd - bill_usd:.4f} billed and ${report['cut_saving_usd']:.4f} reported"
    )

    assert_no_paid_compaction(provider)
    assert positions and len(requests) == len(uncut)
    assert all(request.text.count(TASK) == 1 for request in requests)
    assert not any(TASK in words for words in re.findall(r"<user-message>.*?</user-", requests[-1].text, re.DOTALL))
    assert cut_positions(provider.main) == [] and "All parts are fine." in provider.main[-1].text
    assert report["cost_usd"] == pytest.approx(bill_usd, rel=0.01)
    assert report["cut_saving_usd"] == pytest.approx(uncut_usd - bill_usd, rel=0.1)


def test_a_subagent_recalls_what_was_dropped_and_keeps_its_cut_when_resumed(claude, provider):
    def by_ref(request):
        return [ours("recall", ref=re.search(r"result dropped: [^\]]*ref (\w+)", request.text)[1])]

    def resume(request):
        return [tool("SendMessage", to=provider.requests[-2].headers["x-claude-code-agent-id"], message="Once more.")]

    provider.play([delegate()], resume, [bash("sleep 3")])
    by_text = [ours("recall", text="output 1 line 50 ")]
    provider.play(*work(claude, range(8)), by_text, by_ref, [text("Seen.")], thread="agent")
    *earlier, last, resumed = of_agents(claude.ask("Delegate.", tools="Bash,Agent,SendMessage", **CLIFF).requests)

    assert_no_paid_compaction(provider)
    assert "of module_1" in earlier[-1].results[-1]
    assert output_of(0) not in earlier[-1].text and output_of(0) in last.results[-1]
    assert cut_id_in(resumed) == cut_id_in(last) and "Once more." in resumed.text and TASK in resumed.text


def test_loops_that_run_side_by_side_are_cut_each_at_its_own_time(claude, provider):
    """The client has one threshold for all of them. A slow plugin keeps it lowered while the others take a step."""
    slow = claude.home / "slow"
    write_json(slow / ".claude-plugin/plugin.json", {"name": "slow"})
    write_json(slow / "hooks/hooks.json", {"modules": ["./register.js"]})
    (slow / "hooks/register.js").write_text(
        "export function register(on) {"
        " on('session.compact', async ($, e, next) => { await $.clock.sleep(1000); return next(e) }) }"
    )
    scripts = {"Task A.": work(claude, range(12)), "Task B.": work(claude, range(20, 32))}
    scripts["Task C."] = [[bash("sleep 0.1")] for _ in range(30)]
    provider.play([delegate(task, run_in_background=True) for task in scripts], *[[bash("sleep 0.1")]] * 30)
    provider.play(*work(claude, range(40, 50)))

    def answer(request):
        script = next((steps for task, steps in scripts.items() if task in request.text), None)
        return script.pop(0) if request.thread == "agent" and script else provider.scripted(request)

    provider.answer = answer
    loops = defaultdict(list)
    turn = claude.ask("Delegate.", "--plugin-dir", slow, **CLIFF | {"COMPACT_THRESHOLD": "30000"})
    for request in of_agents(turn.requests):
        loops[re.search(r"Task \w", request.text)[0]].append(request)

    assert_no_paid_compaction(provider)
    assert {task: bool(cut_positions(each)) for task, each in loops.items()} == {
        "Task A": True,
        "Task B": True,
        "Task C": False,
    }
    assert not any(scripts.values()) and min(cut_positions(provider.main)) > 30


def test_a_fork_is_not_cut(claude, provider):
    provider.play([delegate(subagent_type="fork")], [bash("sleep 2")])
    provider.play(*work(claude, range(7)), thread="agent")
    requests = of_agents(claude.ask("Never push.", CLAUDE_CODE_FORK_SUBAGENT="1", **CLIFF).requests)
    assert requests[-2].prompt_tokens > 24_000 and cut_positions(requests) == []
    assert "Never push." in requests[-1].text


def test_a_subagent_that_could_not_recall_is_not_cut(claude, provider):
    (claude.config / "agents").mkdir()
    (claude.config / "agents/reader.md").write_text("---\nname: reader\ndescription: Reads\ntools: Read\n---\nRead.\n")
    work(claude, range(7), lines=300)
    provider.play([delegate(subagent_type="reader")])
    provider.play(*([tool("Read", file_path=str(claude.project / f"out{n}.txt"))] for n in range(7)), thread="agent")
    requests = of_agents(claude.ask("Delegate.", **CLIFF).requests)
    assert requests[-2].prompt_tokens > 24_000 and cut_positions(requests) == []


def test_a_subagent_goes_on_without_a_cut_that_the_provider_refuses(claude, provider):
    provider.refuse = lambda request: cut_id_in(request) and "messages.1: this history is not accepted"
    provider.play([delegate()])
    provider.play(*work(claude, range(9)), thread="agent")
    requests = of_agents(claude.ask("Delegate.", **CLIFF).requests)
    assert len(provider.rejected) == 1
    assert requests[-1].results == [output_of(number) for number in range(9)]


def test_a_subagents_summary_is_read_from_its_own_cache(claude, provider):
    provider.play([delegate()])
    provider.play(*work(claude, range(12)), thread="agent")
    requests = of_agents(claude.ask("Delegate.", **CLIFF | {"COMPACT_POLICY": "apec"}).requests)
    asked = next(request for request in provider.requests if request.asks_for_notes)
    assert_no_paid_compaction(provider)
    assert output_of(0) in asked.text and asked.usage["cache_read_input_tokens"] > asked.prompt_tokens / 2
    assert "SIDE-ANSWER" in requests[-1].text
