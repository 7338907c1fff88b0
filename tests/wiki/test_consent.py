"""What becomes a rule, and what is only suggested."""

import pytest

from compact.wiki import news
from compact.wiki.brief import brief
from tests.rigs.histories import history, step
from tests.rigs.program import compact, compact_json
from tests.rigs.wikis import extract, record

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


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Stop adding emojis to commit messages", "I told you, no emojis in commit messages!"),
        ("Don't use mocks", "no, don't use mocks"),
        ("Use pnpm instead of npm", "No, use pnpm instead of npm."),
        ("不要在代码里写中文注释", "不要在代码里写中文注释。"),
    ],
)
def test_a_correction_is_known_again_in_nearly_the_same_words(wiki, first, second):
    correct(wiki, 1, first), correct(wiki, 2, second)
    assert ([page.statement for page in wiki.pages("rule")], wiki.pages("suggestion")) == ([first], [])


@pytest.mark.parametrize(
    "text",
    [
        "Commit this and open a PR",
        "Goal:\n- Commit\n\nRules:\n- Do not push anything.",
        "It should not be red",
        "I don't see any change in the browser",
        "Never mind, keep going with the plan",
        "No need, please continue the work",
        "Use the second option instead",
        "Don't change that file",
    ],
)
def test_a_routine_request_or_a_complaint_is_no_rule_however_often_it_comes(wiki, text):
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


@pytest.mark.parametrize(
    "text",
    [
        "Write a function that parses dates. Always return None on bad input.",
        "Fix the retry loop: always retry three times.",
        "For this PR, always squash.",
        "We never call this function, so delete it.",
        "Going forward with option B.",
        "Let's keep moving forward.",
        "From here on the log is garbage.",
        "Keep in mind that this is just a prototype.",
        "Add a lint rule: no unused variables.",
        "Whenever you are ready, start the migration.",
        "Next time, it might be worth checking.",
        "升级以后都打不开了。",
    ],
)
def test_the_words_of_a_rule_in_another_sense_make_none(text):
    assert "rule" not in {finding.label for finding in extract(history(step(1, user=text)))}


@pytest.mark.parametrize(
    "text",
    [
        "Never hit the production API from tests.",
        "Never use sleep in tests, it fails on CI.",
        "In the future, use ruff instead of flake8.",
        "From today on, use uv for everything.",
        "--force must never be used on main.",
    ],
)
def test_a_plain_rule_is_kept_whole(text):
    assert [(one.label, one.statement) for one in extract(history(step(1, user=text)))] == [("rule", text)]


@pytest.mark.parametrize("text", ["Maybe we should not keep all the tests", "Should we always commit before tests."])
def test_a_guess_or_a_question_is_not_suggested(text):
    assert extract(history(step(1, user=text))) == []
