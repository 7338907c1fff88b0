import pytest

from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from tests.rigs.screen import screen
from tests.rigs.transcripts import long_session
from tests.rigs.wikis import file
from tests.tui.test_sessions import YESTERDAY

pytestmark = pytest.mark.slow


@pytest.fixture
def wiki():
    transcript = long_session(steps=5, at=YESTERDAY)
    for summary, request in (("First.", "From now on, always run the linter before a commit."), ("Second.", "Go on.")):
        transcript.compact_natively(summary)
        transcript.work(3)
        transcript.user(request)
        transcript.work(3)
    wiki = Wiki(wiki_folder("/projects/app"))
    wiki.add("The staging database listens on port 6432.", "fact")
    wiki.add("结算页面使用上海时区，不使用服务器时区。", "decision")
    return wiki


async def test_search_as_you_type_and_the_label_filter(wiki):
    async with screen() as shown:
        await shown.press("4")
        await shown.shows("Wiki app · 3 pages", "always run the linter")
        await shown.press("/", *"stag")
        await shown.shows("1 result", "Page findings/the-staging", "Evidence")
        assert "linter" not in shown.text
        await shown.press(*'"(*[/x] 1')
        await shown.shows('stag"(*[/x] 1')
        await shown.press("escape", "/", *"时区")
        await shown.shows("1 result", "decision 结算页面")
        await shown.press("escape", "l")
        await shown.shows("1 page · rule")
        await shown.hides("staging")


async def test_a_finding_leads_to_the_epoch_that_it_came_from(wiki):
    async with screen() as shown:
        await shown.press("4", "l")
        await shown.shows("always run the linter")
        await shown.press("g")
        await shown.shows("▌ 2 ◆ native", "Kept and dropped")


async def test_forgetting_asks_first(wiki):
    async with screen() as shown:
        await shown.press("4", "/", *"staging", "enter")
        await shown.shows("1 result")
        await shown.press("f")
        await shown.shows("Forget this finding?")
        await shown.press("escape")
        assert wiki.search("staging")
        await shown.press("f")
        await shown.shows("Forget this finding?")
        await shown.press("y")
        await shown.shows("Nothing matches")
    assert not wiki.pages("fact")


async def test_a_handwritten_page_stays_text(wiki):
    (wiki.folder / "notes.md").write_text(
        "# Odd [/b] notes\n\nA zebra \x1b[31m[@click=app.quit]here[/] \x1b]0;t\x07.\n"
    )
    async with screen() as shown:
        await shown.press("4", "/", *"zebra")
        await shown.shows("Page notes.md")
        await shown.until(lambda: shown.text.count("Odd [/b] notes") >= 2 and "[@click=app.quit]here[/]" in shown.text)
        assert "\x1b" not in shown.text


async def test_other_projects_wikis_are_a_key_away(wiki):
    Wiki(wiki_folder("/projects/shop")).add("The shop runs on port 8443.", "fact")
    async with screen() as shown:
        await shown.press("4")
        await shown.shows("Wiki app", "w for 1 other wiki")
        await shown.press("w")
        await shown.shows("Wiki shop", "8443")


async def test_links_lead_from_a_finding_to_its_session_and_back(wiki):
    async with screen() as shown:
        await shown.press("4", "l")
        await shown.shows("always run the linter", "claude session")
        await shown.click_on("claude session")
        await shown.shows("Page sessions/claude-", "Asked")
        await shown.press("f")
        await shown.shows("Forget this session?")
        await shown.press("escape", "escape")
        await shown.shows("Page findings/")
        shown.type_ahead("o", "enter")
        await shown.shows("Page sessions/claude-")


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("[onward](../Team%20Notes/Deploy.md)", "Page Team Notes/Deploy.md"),
        ("[[deploy|onward]]", "Page Team Notes/Deploy.md"),
        ("[onward](</Team Notes/Deploy.md#going-back>)", "Press the red button."),
        ("[onward](gone.md)", "gone.md is not a page of this wiki"),
        ("[onward](../../outside.md)", "../../outside.md is not a page"),
        ("[onward](https://example.com/[b]x)", "https://example.com/[b]x"),
    ],
)
async def test_links_in_handwritten_pages(wiki, link, expected):
    for name, text in {
        "howto/zebra.md": f"\ufeff# Zebra\r\n\r\nGo {link}.\r\n",
        "Team Notes/Deploy.md": "# Deploy\n\n" + "Wait.\n\n" * 30 + "## Going back\n\nPress the red button.\n",
        "../outside.md": "# Outside\n",
    }.items():
        (wiki.folder / name).parent.mkdir(exist_ok=True)
        (wiki.folder / name).write_text(text)
    async with screen() as shown:
        await shown.press("4")
        await shown.shows("5 pages")
        await shown.press("/", *"zebra")
        await shown.shows("Page howto/zebra.md", "Go onward.")
        await shown.click_on("onward.")
        await shown.shows(expected)


async def test_keys_typed_ahead_of_a_search_act_on_its_result(wiki):
    async with screen() as shown:
        await shown.press("4")
        await shown.shows("3 pages")
        shown.type_ahead("slash", *"linter", "enter", "f", "y")
        await shown.until(lambda: not wiki.pages("rule"))
    assert sorted(page.label for page in wiki.pages()) == ["decision", "fact"]


@pytest.mark.parametrize("page", ["1", "4"])
async def test_a_query_typed_in_a_burst_replaces_the_last_one_and_keeps_its_first_letters(wiki, page):
    async with screen() as shown:
        await shown.press(page, "/", *"zebra", "enter")
        await shown.shows("zebra")
        shown.type_ahead("slash", *"qu")
        await shown.hides("zebra")
        await shown.pilot.pause()
        await shown.press(*"okka")
        await shown.shows("quokka")


async def test_only_the_start_of_a_very_long_page_is_rendered(wiki):
    (wiki.folder / "long.md").write_text("# Zebra\n" + "- stripe\n" * 9_999)
    async with screen() as shown:
        await shown.press("4", "/", *"zebra", "enter", "enter")
        await shown.shows("• stripe")
        await shown.until(lambda: shown.type_ahead("end") or "9,850 more lines" in shown.text)


async def test_a_passage_opens_at_its_place(wiki):
    async with screen() as shown:
        await shown.press("4")
        await shown.shows("3 pages")
        await shown.press("/", *"label:conversation linter")
        await shown.shows("conversation", "From now on, always run the linter", ".md:")


async def test_one_key_accepts_or_rejects_a_suggestion(wiki):
    for day, words in enumerate(("Don't mock the database.", "Stop trying to mount the disk."), 1):
        file(wiki, words, "suggestion", day=day, evidence="user-stated")
    async with screen() as shown:
        await shown.press("4", "s")
        await shown.shows("2 pages · suggestion", "Page suggestions/stop")
        await shown.press("r")
        await shown.shows("1 page · suggestion", "Page suggestions/don")
        await shown.press("a")
        await shown.shows("It is a rule now.")
    assert "Don't mock the database." in [page.title for page in wiki.pages("rule")]
    assert wiki.pages("suggestion") == wiki.search("mount disk") == []
