import itertools
import random
import shutil

import pytest
from markdown_it import MarkdownIt

from compact.bench.intervals import estimate, t_quantile
from compact.bench.trials import AfterRequest, CutCounts, Rollout, Trial, TrialBill, TrialSetup, save_trial
from tests.rigs.program import compact, compact_json

SETUP = TrialSetup(assistant="claude", model="made-up", deadline_seconds=600, output_reserve_tokens=1000)
_numbers = itertools.count()


@pytest.fixture
def add(tmp_path):
    def add(transition, policy, fixed, of=10, usd=1.0, folder="trials", **fields):
        number = next(_numbers)
        usual = {
            "state": "scored",
            "transition_name": f"shop {transition}",
            "task": "task",
            "setup": SETUP,
            "repeat": 1,
            "assistant_version": "1",
            "is_sandboxed": True,
            "tests_to_keep": 5,
            "requests": 1,
            "progress": (AfterRequest(tree="0" * 40, seconds=1, fixed=fixed),),
            "bill": TrialBill(priced_usd=usd),
            "cuts": CutCounts(started=3, applied=2, consumed=2, native=2),
        }
        named = {"attempt": f"{number:010x}", "started_at": number, "transition": str(transition), "policy": policy}
        trial = Trial(**named, tests_to_fix=of, unfixed=("test",) * (of - fixed), **usual | fields)
        return save_trial(tmp_path / folder, trial)

    return add


def report(*arguments):
    (comparison,) = compact_json("bench", "report", *arguments or ["trials"])["comparisons"]
    return comparison


def differences(comparison):
    return {one["measure"]: one for one in comparison["differences"]}


def test_accuracy_is_weighted_by_tests_and_not_by_repeats(add):
    for repeat, fixed in enumerate((2, 0, 2, 0), 1):
        add("small", "auto", fixed, of=2, repeat=repeat)
    add("large", "auto", 4, of=8)
    add("large", "auto", 8, of=8, repeat=2, broken=("test",))
    (result,) = report()["policies"]
    assert result["accuracy"] == {"mean": pytest.approx((1 + 6) / 10), "transitions": 2, "interval": None}
    assert (result["fully_passed"], result["passed_in_any_repeat"], result["repeats"]) == (0.5, 1, 2)
    assert result["regressions"] == 0.25


def test_many_repeats_of_few_transitions_conclude_nothing(add):
    for transition, repeat in itertools.product(range(5), range(1, 9)):
        add(transition, "auto", 10, repeat=repeat)
        add(transition, "none", 0, repeat=repeat)
    assert {one["verdict"] for one in report()["differences"]} == {"too few transitions"}
    assert "Nothing can be concluded from 5 transitions" in compact("bench", "report", "trials").stdout


def test_differences_are_paired_by_transition(add):
    for transition, (baseline, gain) in enumerate([(0, 1), (8, 2), (1, 1), (7, 2), (2, 1), (6, 2)]):
        add(transition, "none", baseline, usd=2 + transition)
        add(transition, "auto", baseline + gain, usd=1 + transition)
    add("only under auto", "auto", 0, usd=100)
    found = differences(report())
    # The gains have a standard error of 0.02236, and t is 2.571 at five degrees of freedom.
    assert found["accuracy"]["difference"]["interval"] == pytest.approx([0.0925, 0.2075], abs=1e-4)
    assert found["cost_usd"]["difference"] == {"mean": -1, "transitions": 6, "interval": [-1, -1]}
    assert [one["verdict"] for one in found.values()] == [
        "higher",
        "no clear difference",
        "lower",
        "no clear difference",
    ]
    assert {one["baseline"] for one in found.values()} == {"none"}
    assert differences(report("trials", "--baseline", "Auto"))["accuracy"]["verdict"] == "lower"
    assert "Not every policy has run every transition" in compact("bench", "report", "trials").stdout


@pytest.mark.parametrize(("freedom", "tabulated"), [(5, 2.571), (9, 2.262), (30, 2.042), (120, 1.980)])
def test_the_quantile_is_that_of_the_tables(freedom, tabulated):
    assert t_quantile(freedom) == pytest.approx(tabulated, abs=1e-3)


def test_an_interval_holds_the_true_mean_95_times_in_100():
    rng = random.Random(1)
    intervals = [estimate([rng.gauss(3, 2) for _ in range(6)]).interval for _ in range(2000)]
    assert sum(low <= 3 <= high for low, high in intervals) / 2000 == pytest.approx(0.95, abs=0.015)


def test_times_are_reported_as_distributions(add):
    for transition, seconds in enumerate([10, 20, 30, 40, 500]):
        progress = tuple(AfterRequest(tree="0" * 40, seconds=at) for at in (1, seconds))
        add(transition, "async", 5, wall_seconds=seconds, progress=progress, summary_seconds=8, overlapped_seconds=6)
    (result,) = report()["policies"]
    assert result["seconds"]["trial"] == {"count": 5, "least": 10, "median": 30, "ninth_decile": 316, "most": 500}
    assert [result["seconds"]["request"][key] for key in ("count", "median", "most")] == [10, 5, 499]
    assert result["overlapped_share"] == 0.75


def test_a_budget_buys_more_repeats_of_a_cheaper_policy(add):
    right, wrong = Rollout("aaaaaaaa", 0), Rollout("bbbbbbbb", 0)
    add(1, "none", 4, usd=3, rollout=wrong)
    for repeat, (fixed, rollout) in enumerate([(1, wrong), (10, right), (10, right)], 1):
        add(1, "cliff", fixed, usd=1, repeat=repeat, rollout=rollout)
    rows = [(row["budget_usd"], row["policy"], row["k"], row["picked"]["accuracy"]) for row in report()["best_of_k"]]
    assert rows == [(3, "none", 1, 0.4), (3, "cliff", 3, 1)]
    assert "compact's own" in compact("bench", "report", "trials").stdout


def test_an_unknown_price_is_never_zero(add):
    add(1, "none", 5)
    add(1, "auto", 5, bill=TrialBill(unpriced_models=("other",)), blocked_seconds=None)
    comparison = report()
    assert (comparison["policies"][1]["cost_usd"], comparison["policies"][1]["blocked_seconds"]) == (None, None)
    assert "cost_usd" not in differences(comparison)
    assert "auto: 50.0% at unknown" in compact("bench", "report", "trials").stdout


def test_shards_are_reported_together_and_nothing_counts_twice(add):
    add(1, "none", 5, folder="shards/one/trials")
    add(1, "auto", 6, folder="shards/two/trials")
    add(1, "auto", 10, folder="shards/one/trials")
    add(2, "auto", 0, folder="shards/two/trials", state="interrupted")
    shutil.copytree("shards/two/trials", "copy")
    comparison = report("shards", "copy")
    assert [(one["policy"], one["trials"], one["accuracy"]["mean"]) for one in comparison["policies"]] == [
        ("none", 1, 0.5),
        ("auto", 1, 0.6),
    ]
    assert (comparison["spent_usd"], len(comparison["unfinished"])) == (4, 1)


def test_a_folder_from_each_machine_is_searched_and_its_other_files_are_passed_over(add, tmp_path):
    add(1, "auto", 5, folder="shards/laptop/t1/trials")
    add(2, "auto", 5, folder="shards/from-the-server")
    for name in ("._auto-1-0123456789.json", "notes-2026-01.json"):
        (tmp_path / "shards/from-the-server" / name).write_bytes(b"\0\5")
    assert report("shards")["transitions"] == 2


def test_trials_under_other_conditions_are_kept_apart(add):
    add(1, "none", 5)
    add(
        1,
        "auto",
        5,
        setup=TrialSetup(assistant="claude", model="other", deadline_seconds=600, output_reserve_tokens=1000),
    )
    assert [one["differences"] for one in compact_json("bench", "report", "trials")["comparisons"]] == [[], []]
    add(1, "cliff", 5, task="edited")
    assert "different requests or tests" in compact("bench", "report", "trials", status=1).stderr


def test_only_consumed_cuts_show_that_a_policy_was_tested(add):
    add(1, "auto", 5, cuts=CutCounts(started=5, applied=2, consumed=1, native=3))
    add(1, "none", 5, cuts=CutCounts(native=2))
    assert "not tested compaction: 1 of 1 under auto." in compact("bench", "report", "trials").stdout


def test_the_page_has_the_chart_and_keeps_outside_text_as_text(add):
    name = "<script>[x](y) | \x1b[31m"
    add(1, "none", 10, usd=4, transition_name=name)
    add(1, "auto", 5, usd=2, transition_name=name)
    page = compact("bench", "report", "trials", "--markdown", "-").stdout
    assert f"\n100% ┤{' ' * 50}A\n" in page
    assert f"\n 50% ┤{' ' * 25}B\n" in page
    html = MarkdownIt("commonmark").enable("table").render(page)
    assert html.count("<table>") == 5
    assert "auto against none" in html
    assert not any(active in html for active in ("<script>", "<a ", "\x1b"))


def test_the_page_goes_into_the_wiki(add, tmp_path):
    add(1, "auto", 5)
    for _ in range(2):
        compact("bench", "report", "trials", "--wiki", "--markdown", "page.md")
    (hit,) = compact_json("search", "benchmark accuracy")
    assert hit["title"] == "Benchmark of compaction policies"
    assert "Cost against accuracy" in (tmp_path / "page.md").read_text()
    compact("wiki", "lint")


def test_bad_input_is_named(add, tmp_path):
    assert "no trials" in compact("bench", "report", ".", status=1).stderr
    trial = add(1, "auto", 5)
    assert "There are: auto" in compact("bench", "report", "trials", "--baseline", "none", status=1).stderr
    (tmp_path / f"trials/{trial.name}.json").write_text("{")
    assert f"{trial.name}.json is not a trial's file" in compact("bench", "report", "trials", status=1).stderr
