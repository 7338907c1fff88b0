"""What becomes a rule, and what is only suggested."""

import pytest

from compact.wiki import news
from compact.wiki.brief import brief
from tests.rigs.histories import history, step
from tests.rigs.program import compact, compact_json
from tests.rigs.wikis import record

CORRECTION = "Don't mock the database in tests."


def correct(wiki, day, text=CORRECTION, id=""):
    record(wiki, history(step(1, text="Done.", user=text, at=day * 86_400), id=id or f"session-{day}"))


@pytest.mark.parametrize("text", ["Do not touch tests.", "Stop trying to mount the disk", CORRECTION])
def test_a_correction_is_only_suggested_and_stays_out_of_the_brief(wiki, text):
    correct(wiki, 1, text)
    assert ([page.statement for page in wiki.pages("suggestion")], wiki.pages()) == ([text], [])
    assert text[:18] not in brief(wiki.folder)


def test_one_repeated_in_another_session_is_a_rule_and_the_user_is_told_once(wiki):
    correct(wiki, 1)
    correct(wiki, 1, id="its-fork")
    assert wiki.pages("rule") == []
    correct(wiki, 2, "Please don't mock the database in tests")
    assert (CORRECTION in brief(wiki.folder), wiki.pages("suggestion")) == (True, [])
    assert [CORRECTION in line for line in news.take(wiki.folder) + news.take(wiki.folder)] == [True]


def test_a_condition_in_every_tasks_prompt_is_no_rule(wiki):
    for day in (1, 2):
        record(wiki, history(step(1, at=day * 86_400), request="Fix the bug. Do not touch tests.", id=f"s{day}"))
    assert wiki.pages("rule") == []


@pytest.mark.parametrize("text", ["Commit this and open a PR", "Goal:\n- Commit\n\nRules:\n- Do not push anything."])
def test_a_routine_request_is_no_rule_however_often_it_comes(wiki, text):
    for day in (1, 2, 3):
        correct(wiki, day, text)
    assert wiki.pages("rule") == []


def test_review_accepts_in_other_words_and_rejects_for_good(wiki, project, monkeypatch):
    monkeypatch.chdir(project)
    correct(wiki, 1)
    correct(wiki, 2, "Stop trying to mount the disk")
    disk, mock = (page["id"] for page in compact_json("wiki", "review"))
    compact("wiki", "review", "--accept", mock, "--as", "Test against a real database.", "--reject", disk)
    correct(wiki, 3, "Stop trying to mount the disk")
    assert [page.statement for page in wiki.pages()] == ["Test against a real database."]
    assert compact_json("wiki", "review") == []
