"""Scripted agents make the patches. They are scored and picked from as after a real run."""

import os
import shutil
import subprocess

import pytest

from compact.bench.plans import Job, RunPlan
from compact.bench.runner import run_plan
from compact.bench.sandbox import Sandbox
from compact.bench.transition import open_transition
from compact.bench.trials import AfterRequest, Trial, TrialBill, TrialSetup, save_trial
from compact.config import load_config
from tests.rigs.program import compact_json
from tests.rigs.releases import FEATURES, define

pytestmark = pytest.mark.slow
SETUP = TrialSetup(assistant="claude", model="made-up", deadline_seconds=600, output_reserve_tokens=1000)
RIGHT = [define(name) for name in FEATURES]
WRONG = [define(name, "abs(int(x)) + 17") for name in FEATURES]
BREAKS_TOTAL = "echo 'total = max' >> src/shop.py"


def best_of(prepared, *scripts):
    transition, jobs = open_transition(prepared), []
    layout = transition.layout
    for repeat, script in enumerate(scripts, 1):
        folder = shutil.copytree(layout.workspace, prepared.with_name(f"agent{repeat}"))
        subprocess.run("\n".join(script), shell=True, cwd=folder, check=True)
        trial = Trial(
            **{"attempt": os.urandom(5).hex(), "state": "unscored", "setup": SETUP, "policy": "auto", "repeat": repeat},
            **{"transition": transition.id, "transition_name": "shop", "task": transition.task, "started_at": repeat},
            **{"assistant_version": "1", "is_sandboxed": False, "tests_to_fix": 4, "tests_to_keep": 1, "requests": 1},
            progress=(AfterRequest(tree=layout.store.snapshot(folder, transition.manifest.base.tree), seconds=1),),
            bill=TrialBill(priced_usd=1),
        )
        jobs.append(Job(transition, save_trial(layout.trials, trial).key))
    run_plan(RunPlan(jobs, SETUP, load_config(), Sandbox(), "1", cap_usd=0), print)
    row = compact_json("bench", "report", prepared)["comparisons"][0]["best_of_k"][-1]
    assert row["k"] == row["cost_usd"] == len(scripts)
    return {name: row[name]["fully_passed"] for name in ("picked", "random", "any_of_k")}


def test_it_picks_the_majoritys_right_answer(prepared):
    in_other_words = [*RIGHT[:0:-1], define("double", "x + x  # twice")]
    assert best_of(prepared, WRONG, RIGHT, in_other_words) == {
        "picked": 1,
        "random": pytest.approx(2 / 3),
        "any_of_k": 1,
    }


def test_it_fails_when_the_majority_is_wrong(prepared):
    assert best_of(prepared, RIGHT, WRONG, WRONG[::-1]) == {"picked": 0, "random": pytest.approx(1 / 3), "any_of_k": 1}


def test_a_majority_that_breaks_a_visible_test_or_does_nothing_loses(prepared):
    breaking, idle = [*RIGHT, BREAKS_TOTAL], ["echo Done > NOTES.md"]
    assert best_of(prepared, breaking, breaking, idle, idle, RIGHT)["picked"] == 1
