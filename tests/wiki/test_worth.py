"""Which of the things that a session says are still true, make sense alone and teach something."""

import pytest
from msgspec.structs import replace

from compact.history.steps import Compaction
from tests.rigs.histories import history, step, tool
from tests.rigs.wikis import extract


def session(*calls):
    return history(*(step(number, call) for number, call in enumerate(calls)))


def titles(made):
    return [finding.title for finding in extract(made)]


def run(command, output="3 passed", **arguments):
    return tool("Bash", output, error=output.startswith("Exit code"), command=command, **arguments)


def commit(subject, body):
    return run(f"git commit -F - <<'EOF'\n{subject}\n\n{body}\nEOF")


def edit(path, old, new):
    return tool("Edit", file_path=path, old_string=old, new_string=new)


def summarised(section, item, *later):
    summary = f"## {section}\n- {item}"
    return replace(session(tool("Read", file_path="a"), *later), compactions=(Compaction(1, 1, summary),))


@pytest.mark.parametrize(
    "body",
    [
        "Add an `InvoiceView` with a table of line items, a footer with the totals and a button for printing. "
        "The router gains an entry for it, and the menu a link.",
        "Invoices are drawn on the server for now, because the browser has no fonts for them.",
        "The same overflow broke the receipts, because their columns have a fixed width.",
        "The view takes an invoice's number as well as its id, so clerks can open one from a printed copy.",
    ],
    ids=["no reason", "provisional", "no antecedent", "only a feature"],
)
def test_commits_that_teach_nothing_alone(body):
    assert titles(session(commit("Draw invoices", body))) == []


def test_a_design_that_a_later_commit_corrects_is_left_out():
    design = commit("Cache prices", "`PriceCache` is filled by `warm_up`, so that the first customer does not wait.")
    assert titles(session(design)) == ["Cache prices"]
    assert titles(session(design, commit("Fix start", "`PriceCache` has lost `warm_up`."))) == []


def test_a_commits_details_end_where_it_turns_to_its_tests():
    why = "Uploads failed on slow links, because one timeout covered the whole file."
    (finding,) = extract(session(commit("Resume uploads", f"{why}\n\nThe integration test seeds a slow link.")))
    assert finding.statement == why


def test_a_commits_details_end_where_a_value_was_changed_since():
    body = "Uploads failed on slow links.\n\nThey now resume where they stopped.\n\n`CHUNK_BYTES` is 65,536."
    made = commit("Resume uploads", body)
    assert "65,536" in extract(session(made))[0].statement
    (finding,) = extract(session(made, edit("up.py", "CHUNK_BYTES = 65_536", "CHUNK_BYTES = 4_096")))
    assert finding.statement.endswith("where they stopped.")


def test_what_was_committed_and_taken_back_is_a_dead_end():
    added = commit("Add lazy image loading", "Pictures load late, so that the first paint of the gallery is quicker.")
    (finding,) = extract(session(added, commit("Remove lazy image loading", "Printed pages came out blank.")))
    assert finding.label == "dead-end"
    assert finding.statement.endswith("Printed pages came out blank.")


def test_the_cure_of_a_flaky_test_is_no_chore():
    body = "The clock could pass midnight between two reads, so the dates differed and the run failed."
    assert titles(session(commit("test: fix flaky report", body)))
    assert not titles(session(commit("test: tidy report", body)))


def test_a_summarys_item_is_overtaken_by_later_steps():
    choice = ("Key decisions", "Keep `draft_api.py` beside the server, so that both can be compared.")
    assert titles(summarised(*choice))
    assert not titles(summarised(*choice, run("git rm draft_api.py")))
    lack = ("Errors and fixes", "`make docs` not found: the build failed. Fixed by calling Sphinx directly.")
    assert titles(summarised(*lack))
    assert not titles(summarised(*lack, edit("README", "", "Run make docs")))


@pytest.mark.parametrize(
    ("section", "item", "labels"),
    [
        ("Errors and fixes", "`parse_row` stood below its caller in the file. Fixed by moving it further up.", []),
        ("Errors and fixes", "`ECONNREFUSED` from the broker, which was down. Fix: waited and tried again.", []),
        ("Key decisions", "Handlers stay registered, and `close_all` is what removes them.", []),
        (
            "Errors and fixes",
            "I initially blamed `dns_cache`, but the stalls go on with it switched off.",
            ["dead-end"],
        ),
        ("Problem solving", "Root cause: `reap_idle` closes sockets which the pool has just handed out.", ["fact"]),
    ],
)
def test_a_summarys_item_needs_a_symptom_a_reason_or_a_conclusion(section, item, labels):
    assert [finding.label for finding in extract(summarised(section, item))] == labels


@pytest.mark.parametrize("heading", ["Root cause", "根因"])
def test_only_the_diagnosis_on_which_a_session_ends_is_kept(heading):
    cause = (
        "`reap_idle` does not take the lock, so it closes sockets that the pool has just handed out and writes fail."
    )
    told = step(1, text=f"## {heading}\n\n{cause}")
    assert [finding.statement for finding in extract(history(told))] == [f"Root cause: {cause}"]
    assert titles(history(told, step(2, text="On a second look it is something else."))) == []


def test_a_cause_without_its_cure_is_no_fix():
    cause = "The problem is that `load_config` reads the region before the environment is set up."
    assert titles(history(step(1, edit("config.py", "a", "b")), step(2, text=cause))) == []


def test_failures_of_the_sandbox_and_of_a_scratch_test_are_not_the_projects():
    padding = [tool("Read", file_path="a")] * 30
    cure = (edit("lexer.go", "a", "b"), run("go test -run TestProbeLexer"))
    failed = run("go test -run TestProbeLexer", "Exit code 1\npanic: index out of range")
    assert titles(session(*padding, failed, *cure))
    assert not titles(session(edit("x_test.go", "", "func TestProbeLexer("), *padding, failed, *cure))
    assert not titles(session(run("go test -run TestProbeLexer", "Exit code 1\nmkdir: operation not permitted"), *cure))


@pytest.mark.parametrize("opening", ["## Goal\n\n", "## Context\n\nA trace looks like this:\n\n"])
def test_a_plan_needs_its_problem_told_from_the_start(opening):
    plan = f"# Queue the exports\n\n{opening}" + "Exports run in a worker, one at a time, and end in an email. " * 3
    assert not titles(session(tool("ExitPlanMode", plan=plan), edit("export.py", "a", "b")))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (run("cargo fmt"), ["Format the code with `cargo fmt`"]),
        (run("yarn db:migrate"), ["Migrate the database with `yarn db:migrate`"]),
        (run("pytest -m slow"), ["Run the `slow` tests with `pytest -m slow`"]),
        (run("make test", workdir="/projects/app/web"), ["Run the tests with `make test` in `web`"]),
        (run("cd /elsewhere/web && make test"), []),
        (run("yarn add leftpad"), []),
    ],
)
def test_a_command_has_a_purpose_and_a_place(call, expected):
    assert titles(session(call)) == expected


def test_a_command_that_the_user_pasted_counts_if_it_passed():
    assert titles(history(step(1, user="$ yarn test:ui\n12 passed"))) == ["Run the `ui` tests with `yarn test:ui`"]
    assert titles(history(step(1, user="$ yarn test:ui\n11 passed, 1 failed"))) == []
