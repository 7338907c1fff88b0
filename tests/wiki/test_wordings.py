"""The many ways in which people and agents say the same kind of thing."""

import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from compact.wiki.extraction.dialogue import Dialogue
from tests.rigs.histories import history, step, tool
from tests.rigs.wikis import extract, record

CASES = tomllib.loads(Path(__file__).with_name("wordings.toml").read_text("utf-8"))
EDIT = tool("Edit", file_path="src/main.py", old_string="a = 1", new_string="a = 2")


def typed(text):
    return extract(history(step(1, user=text)))


def answered(text):
    return extract(history(step(1, EDIT), step(2, text=text)))


def said_at_work(text):
    return extract(history(step(1, EDIT, text=text), step(2, text="Done.")))


def labels_holding(words, findings):
    return {finding.label for finding in findings if words in finding.statement}


def cases(**labels):
    return [(label, *case) for kind, label in labels.items() for case in CASES[kind]]


@pytest.mark.parametrize(("label", "text", "words"), cases(user_decisions="decision"))
def test_what_the_user_decides(label, text, words):
    assert label in labels_holding(words, typed(text))


def test_most_of_what_a_user_insists_on_is_a_rule_or_a_suggestion():
    missed = [text for text, words in CASES["rules"] if not labels_holding(words, typed(text)) & {"rule", "suggestion"}]
    assert len(missed) <= 0.15 * len(CASES["rules"]), missed


@pytest.mark.parametrize("text", CASES["not_rules"])
def test_requests_complaints_and_permissions_give_no_finding(text):
    assert {finding.label for finding in typed(text)} <= {"suggestion"}


@pytest.mark.parametrize("told", [answered, said_at_work])
@pytest.mark.parametrize(("label", "text", "words"), cases(diagnoses="fix", decisions="decision", dead_ends="dead-end"))
def test_what_the_agent_explains(told, label, text, words):
    assert labels_holding(words, told(text)) == {label}


@pytest.mark.parametrize(("label", "text", "words"), cases(questions="question", facts="fact"))
def test_what_counts_only_in_an_answer(label, text, words):
    assert labels_holding(words, answered(text)) == {label}
    assert said_at_work(text) == []


@pytest.mark.parametrize("told", [answered, said_at_work])
@pytest.mark.parametrize("text", CASES["noise"])
def test_guesses_slips_and_chores_give_nothing(told, text):
    assert told(text) == []


@pytest.mark.parametrize(("earlier", "later", "status"), CASES["reversals"])
def test_a_later_rule_replaces_only_one_that_it_contradicts(wiki, earlier, later, status):
    for day, text in enumerate((earlier, later), 1):
        record(wiki, history(step(1, user=text, at=day * 86_400), id=f"session-{day}"))
    assert {page.status for page in wiki.pages() if page.statement == earlier} == {status}


def test_the_rules_of_a_command_template_are_for_its_task():
    found = typed("Goal:\n- Commit the work\n\nRules:\n- Prefer small commits.\n- Do not push.")
    assert "rule" not in {finding.label for finding in found}


def test_a_cure_that_the_user_finds_useless_is_a_dead_end():
    steps = (step(1, EDIT), step(2, text="I raised `read_timeout` to a minute.", user="Still the same."))
    (finding,) = extract(history(*steps, request="Large uploads time out."))
    assert finding.label == "dead-end"
    assert "Large uploads time out" in finding.statement
    assert "Raised `read_timeout`" in finding.statement
    assert extract(history(steps[0], replace(steps[1], after=()), request="Large uploads time out.")) == []


@pytest.mark.parametrize(("code", "expected"), [(0, ["Run the tests with `make test`"]), (2, [])])
def test_a_slow_command_of_codex_ends_in_a_later_call(code, expected):
    started = tool("exec_command", "Process running with session ID 7\nOutput:\n", cmd="make test")
    other = tool("write_stdin", f"Process exited with code {2 - code}\nOutput:\n", session_id=8)
    ended = tool("write_stdin", f"Process exited with code {code}\nOutput:\n", session_id=7)
    assert [one.title for one in extract(history(step(1, started), step(2, other), step(3, ended)))] == expected


def test_a_patch_is_read_file_by_file():
    patch = "*** Begin Patch\n*** Update File: a.py\n-x\n+y\n*** Update File: b.py\n+z\n*** End Patch"
    changes = Dialogue(history(step(1, tool("apply_patch", input=patch)))).changes
    assert [(change.paths, change.added) for change in changes] == [(("a.py",), "y"), (("b.py",), "z")]
