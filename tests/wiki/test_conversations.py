"""Stored conversations, and the pages around them."""

import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from compact.wiki import conversations, front_matter, listings
from compact.wiki.brief import brief
from compact.wiki.findings import Filter
from compact.wiki.hints import hint
from compact.wiki.lint import lint
from compact.wiki.places import cache_dir
from tests.rigs.histories import history, step, tool
from tests.rigs.wikis import contents, extract, file, git, record

DAY = 86_400
ERROR = "Exit code 1\nE   KeyError: 'region' is not set\n1 failed"
EDIT = tool("Edit", file_path="src/conf/load.py", old_string="env['region']", new_string="env.get('region')")


def run(command, output="3 passed"):
    return tool("Bash", output, error=output.startswith("Exit code"), command=command)


def work(id="session-1", at=DAY, request="Can you please make the settings loader forgiving?"):
    steps = (
        step(1, run("pytest", ERROR), text="The walrus cluster has no region."),
        step(2, EDIT),
        step(3, run("pytest")),
        step(4, run('git commit -m "Default the region"', "[main 1a2b3c4] Default the region")),
        step(5, text="The loader forgives now.\n\nNext steps:\n\n- Tell the otter team."),
    )
    return history(*(replace(one, at=at + n) for n, one in enumerate(steps)), request=request, id=id)


def stored(wiki):
    return b"".join(contents(wiki.folder).values()) + b"".join(contents(cache_dir(wiki.folder)).values())


def test_a_passage_is_found_opens_at_its_place_and_stays_out_of_git(wiki):
    record(wiki, work())
    (hit,) = wiki.search("walrus cluster")
    assert (hit.page.label, hit.is_weak) == ("conversation", False)
    assert "`pytest` failed: KeyError: 'region' is not set" in hit.text
    assert wiki.read(hit.page, line=hit.line).startswith("**You**\n\n> Can you please")
    assert "walrus" not in git(wiki.folder, "log", "--all", "--patch")
    assert [hit.page.label for hit in wiki.search("KeyError region")][:2] == ["fix", "conversation"]
    assert all(hit.is_weak for hit in wiki.search("walrus zeppelin marmalade"))
    assert lint(wiki.folder) == []


def test_filters(wiki):
    record(wiki, work())
    other = history(step(1, text="The walrus is asleep.", at=9 * DAY), id="session-2")
    record(wiki, replace(other, session=replace(other.session, assistant="codex")))
    for only, expected in (
        (Filter(since="1970-01-05"), ["session-2"]),
        (Filter(until="1970-01-05"), ["session-1"]),
        (Filter(assistant="codex"), ["session-2"]),
        (Filter(file="conf/Load.py"), ["session-1"]),
    ):
        assert [hit.page.session for hit in wiki.search("walrus", replace(only, label="conversation"))] == expected


def test_they_can_be_shared_turned_off_or_given_a_lifetime(wiki):
    record(wiki, work(), conversations=False)
    assert b"walrus" not in stored(wiki)
    record(wiki, work(), share_conversations=True)
    assert "walrus" in git(wiki.folder, "log", "--patch")
    record(wiki, work("session-2", at=time.time()), conversation_days=30)
    assert [page.session for page in wiki.pages("conversation")] == ["session-2"]
    assert "conversations/" not in git(wiki.folder, "ls-files")


def test_a_forgotten_session_leaves_nothing_and_does_not_come_back(wiki):
    record(wiki, work())
    record(wiki, history(step(1, run("pytest")), id="other-2"))
    wiki.forget(wiki.find("session-1"))
    record(wiki, work())
    assert not any(word in stored(wiki) for word in (b"walrus", b"otter", b"forgiving", b"KeyError"))
    assert [[source.session for source in page.sources] for page in wiki.pages()] == [["other-2"]]
    assert lint(wiki.folder) == []


def test_a_secret_that_was_named_once_goes_everywhere(wiki):
    secret = "Zq8xK2mPv9Lw4R"
    record(wiki, history(step(1, text=f"So {secret} it is."), step(2, run(f"API_KEY_PROD={secret} pytest"))))
    assert secret.lower().encode() not in stored(wiki).lower()


def test_an_edited_conversation_only_gains_new_turns(wiki):
    record(wiki, history(first := step(1, text="The walrus sleeps.")))
    (path,) = wiki.folder.glob("conversations/*.md")
    path.write_text(path.read_text().replace("walrus", "seal"))
    record(wiki, history(step(1, text=first.text, user="And the otter?"), step(2, text="It swims.")))
    assert [word in path.read_text() for word in ("walrus", "seal", "It swims")] == [False, True, True]


@given(
    st.lists(
        st.sampled_from(["\n", "```", "~~~", "`", "<img>", "![a]", "[a]", "(b)", ": ", "\\", "  ", "- ", "## Turn 9"])
    )
)
def test_what_was_said_makes_no_link_html_or_turn(pieces):
    page = conversations.speech("Agent", "x\n" + "".join(pieces))
    tokens = MarkdownIt().parse(page)
    kinds = {one.type for token in tokens for one in (token, *(token.children or ()))}
    assert not kinds & {"link_open", "image", "html_inline", "html_block"}
    assert {said.turn for said in conversations.lines_said(page)} == {0}


@given(
    st.dictionaries(
        st.sampled_from(["id", "terms"]),
        st.text(st.characters(categories=["L", "P", "Zs"])) | st.lists(st.text('a"\\: #{')),
    )
)
def test_the_quick_reading_of_front_matter_agrees_with_yaml(fields):
    front = front_matter.written(fields)[4:-4]
    assert front_matter.read(front) == front_matter.read(f"# a comment\n{front}") == fields


def test_pages_and_brief_tell_what_was_asked_done_and_left_open(wiki):
    record(wiki, work())
    page = wiki.read(wiki.find("session-1"))
    for words in ("# Make the settings loader forgiving", "Commit `1a2b3c4`: Default the region", "`src/conf/load.py`"):
        assert words in page
    for text in (brief(wiki.folder), wiki.read(wiki.find("index"))):
        assert "Make the settings loader forgiving" in text
        assert "Left open: Tell the otter team." in text
    (topic,) = wiki.folder.glob("topics/src-conf-*.md")
    for words in ("Fixed: `pytest` failed", "env.get('region')"):
        assert words in topic.read_text().partition("## History")[0]
    assert "stable-prefix" not in wiki.read(wiki.find("glossary"))


def test_what_a_later_session_removed_or_mended_no_longer_stands(wiki):
    removed = file(wiki, "Retries go through `retry_slowly`, which waits a minute.")
    moved = file(wiki, "Tokens are counted by `count_tokens`.")
    defect = file(wiki, "Root cause: `load.py` reads the region before it is set.")
    calls = [
        tool("Edit", file_path="a.py", old_string="def retry_slowly():\ndef count_tokens():", new_string=""),
        tool("Write", file_path="b.py", content="def count_tokens():"),
    ]
    record(wiki, history(step(1, *calls, EDIT, at=time.time())))
    assert [wiki.find(page.id).status for page in (removed, moved, defect)] == ["superseded", "active", "superseded"]
    assert "which removed `retry_slowly`" in wiki.read(removed)


def test_an_option_that_was_only_offered_is_no_decision():
    offer = "Store it in Redis rather than SQLite, because `sync_all` runs on many hosts."
    assert extract(history(step(1, text=offer, user="No."))) == []


def test_the_fix_for_an_error_is_found_once(wiki):
    record(wiki, work())
    path, note = hint(wiki.folder, "Traceback\n  File /x/y.py:3\nKeyError: 'region' is not set", set())
    assert "env.get('region')" in note
    assert "grants no permission" in note
    assert hint(wiki.folder, ERROR, {path}) is hint(wiki.folder, "KeyError: 'zone' is not set", set()) is None


def test_a_scratch_file_is_never_the_cure():
    scratch = tool("Write", file_path="debug_region.py", content="print(1)")
    steps = (step(1, run("pytest", ERROR)), step(2, scratch, EDIT), step(3, run("pytest")))
    (fix,) = [one for one in extract(history(*steps)) if one.label == "fix"]
    assert "debug_region" not in fix.statement


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["cd web", "npm test"], ["Run the tests with `npm test` in `web`"]),
        (["cd web && cd api && npm test"], ["Run the tests with `npm test` in `web/api`"]),
        (["(cd web && ls)", "npm test"], ["Run the tests with `npm test`"]),
        (["cargo test parses_dates", "npm test -- login", "mvn test -Dtest=Login", "dotnet test --filter A"], []),
    ],
)
def test_a_command_keeps_its_folder_and_is_not_for_one_test(commands, expected):
    steps = [step(number, run(command)) for number, command in enumerate(commands)]
    assert [one.title for one in extract(history(*steps))] == expected


def test_a_listing_from_before_lines_were_recorded_keeps_what_people_wrote():
    old = "---\nkind: index\n---\n\n# Index\n\nRead me.\n\n## Facts\n\n- [A](findings/a.md)\n- [Mine](mine.md)\n"
    new = listings.merged(
        old, listings.Listing("index.md", "", {"": ["# Overview"], "Facts": ["- [B](findings/b.md)"]})
    )
    assert "# Overview\n\nRead me.\n\n## Facts\n\n- [Mine](mine.md)\n- [B](findings/b.md)\n" in new
    assert "a.md" not in new


def test_a_wiki_that_the_first_release_wrote_opens_whole_with_its_hand_edits(wiki):
    shutil.copytree(Path(__file__).with_name("released"), wiki.folder)
    for page in (wiki.folder / "index.md", wiki.folder / "glossary.md", *wiki.folder.glob("sessions/*")):
        page.write_text(page.read_text() + "- mine / my own\n")
    findings = contents(wiki.folder / "findings")
    request = "Always run the linter before committing."
    record(wiki, history(step(1, text="Understood."), step(2, text="Done."), request=request, id="session-1"))
    assert contents(wiki.folder / "findings") == findings
    assert sorted(page.status for page in wiki.pages()) == ["active", "contested", "contested"]
    assert sum(b"- mine / my own" in data for data in contents(wiki.folder).values()) == 3
    assert wiki.read(wiki.find("index")).count("run the linter") == 1
    assert "stable-prefix" not in wiki.read(wiki.find("glossary"))


def test_a_question_in_plain_words_finds_the_trades(wiki):
    record(wiki, history(step(1, text="The config directory moved.")))
    assert wiki.search("which folder has the settings")[0].page.label == "conversation"


@pytest.mark.parametrize(
    ("request_text", "title"),
    [
        ("Remove the session cache, we don't need it.", "Remove the session cache"),
        ("It must not crash.", "Changes to `src/conf/load.py`"),
        ("Two of the tests are unhappy:\\\n\\\n________ test_a", "Two of the tests are unhappy: test_a"),
    ],
)
def test_a_title_is_plain_and_gives_no_order(wiki, request_text, title):
    record(wiki, history(step(1, EDIT), step(2, text="Done."), request=request_text))
    assert wiki.find("sessions/" + next(wiki.folder.glob("sessions/*")).name).title == title


def test_a_task_list_that_later_work_left_behind_is_not_open(wiki):
    tasks = tool("TodoWrite", todos=[{"content": "Feed the otter", "status": "pending"}])
    steps = (step(1, tasks, EDIT), step(2, text="Paused.", user="Go on."), step(3, EDIT), step(4, text="Done."))
    record(wiki, history(*steps[:2]))
    assert "Feed the otter" in brief(wiki.folder)
    record(wiki, history(*steps))
    assert "Feed the otter" not in brief(wiki.folder)


def test_a_secret_that_only_a_settings_file_names_goes_too(wiki):
    read = tool("Read", "1\tDB_PASSWORD=plum7Tree9x", file_path=".env.local")
    record(wiki, history(step(1, read), step(2, text="I connected with plum7Tree9x, and it works.")))
    assert b"connected with REDACTED" in stored(wiki)
    assert b"plum7tree9x" not in stored(wiki).lower()
