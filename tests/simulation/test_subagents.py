import json
import shutil

import pytest

from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import long_session

CLIFF = ("--policy", "cliff", "--threshold", "40000")


def add_subagent(parent):
    source = long_session(40).path
    path = parent.path.with_suffix("") / "subagents/agent-a1.jsonl"
    path.parent.mkdir(parents=True)
    marks = {"sessionId": parent.id, "isSidechain": True, "agentId": "a1"}
    path.write_text("".join(json.dumps(json.loads(line) | marks) + "\n" for line in source.read_text().splitlines()))
    source.unlink()


def test_a_subagent_counts_in_its_parents_figures_and_not_in_the_trace(tmp_path):
    parent = long_session()
    [alone] = compact_json("simulate", parent.id, *CLIFF)["policies"]
    trace = compact("simulate", parent.id, *CLIFF, "--trace").stdout
    add_subagent(parent)

    simulated = compact_json("simulate", *CLIFF, "--limit", "1")
    [total], [row], reported = simulated["policies"], simulated["sessions"], compact_json("report")["totals"]
    assert (total["subagents"], total["calls"]) == (1, reported["calls"])
    assert row["bill_usd"] == total["bill_usd"] == pytest.approx(reported["cost_usd"], abs=1e-4)
    assert total["cuts_consumed"] > alone["cuts_consumed"] and total["saving_usd"] > alone["saving_usd"]
    assert trace and compact("simulate", parent.id, *CLIFF, "--trace").stdout == trace
    assert "1 session and 1 subagent" in compact("simulate", parent.id, *CLIFF).stdout


def test_the_subagents_of_a_file_that_the_ledger_does_not_know_are_found(tmp_path):
    add_subagent(parent := long_session())
    moved = shutil.move(parent.path.parent, tmp_path / "export")
    assert compact_json("simulate", f"{moved}/{parent.path.name}", *CLIFF)["policies"][0]["subagents"] == 1


def test_a_subagent_is_not_kept_warm():
    def warming_usd():
        return compact_json("simulate", parent.id, *CLIFF, "--keep-warm", "4")["policies"][0]["parts_usd"]["keep_warm"]

    parent = long_session()
    alone = warming_usd()
    add_subagent(parent)
    assert warming_usd() == alone > 0
