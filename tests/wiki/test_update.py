import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from compact.errors import CompactError
from compact.wiki import markup
from compact.wiki.brief import brief
from compact.wiki.lint import lint
from compact.wiki.places import cache_dir
from tests.rigs.histories import history, step
from tests.rigs.wikis import commits, contents, file, git, record

RULE = "Always run the linter before committing."


def session(id="session-1", request=RULE):
    return history(step(1, text="Understood."), step(2, text="Done."), request=request, id=id)


def edit(wiki, path, old, new):
    text = (wiki.folder / path).read_text()
    assert old in text
    (wiki.folder / path).write_text(text.replace(old, new))


def test_a_page_is_yaml_and_markdown_with_working_links(wiki):
    record(wiki, session(), cuts={1: "after the assistant's own compaction"})
    (page,) = wiki.pages()
    fields = YAML(typ="safe").load((wiki.folder / page.path).read_text().split("---\n")[1])
    assert [fields[key] for key in ("version", "label", "evidence", "status")] == [1, "rule", "user-stated", "active"]
    assert fields["terms"]
    assert fields["sources"][0].items() >= {"assistant": "claude", "session": "session-1", "quote": RULE}.items()
    (session_page,) = wiki.folder.glob("sessions/*.md")
    assert page.path in session_page.read_text()
    assert "- Epoch 2: steps 2 to 2, after the assistant's own compaction" in session_page.read_text()
    assert lint(wiki.folder) == []


def test_reading_a_session_again_changes_nothing(wiki):
    record(wiki, session())
    before, count = contents(wiki.folder), commits(wiki.folder)
    record(wiki, session())
    assert (contents(wiki.folder), commits(wiki.folder)) == (before, count)


def test_one_lesson_from_two_sessions_is_one_finding(wiki):
    record(wiki, session())
    record(wiki, session("session-2", "Please always run the linter before you commit"))
    (page,) = wiki.pages()
    assert [source.session for source in page.sources] == ["session-1", "session-2"]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("Always use tabs for indentation.", "From now on use spaces for indentation."),
        ("Always squash commits.", "Never squash commits."),
        ("Use npm, not pnpm.", "Use pnpm, not npm."),
        ("Always use black for formatting.", "Always use ruff for formatting."),
        ("Always wrap lines at 80 columns.", "Always wrap lines at 100 columns."),
        ("以后都用 npm 安装依赖。", "以后都用 pnpm 安装依赖。"),
        ("以后提交信息用英文。", "以后提交信息不要用英文。"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_later_rule_supersedes_whichever_is_read_first(wiki, earlier, later, order):
    for day, statement in [(1, earlier), (2, later)][::order]:
        file(wiki, statement, "rule", session=f"s{day}", day=day)
    new, old = wiki.pages()
    assert (old.statement, old.status, old.superseded_by, new.status) == (earlier, "superseded", (new.id,), "active")
    assert new.path.removeprefix("findings/") in wiki.read(old)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Always run the tests before committing.", "Always run the linter before committing."),
        ("Use pnpm for the frontend.", "Use pnpm for the backend."),
        ("Use npm in the docs site.", "Use pnpm in the dashboard."),
        ("Never push to main.", "Always push to the feature branch."),
        ("Never use npm.", "Never use yarn."),
        ("Always use pnpm.", "Never use npm."),
        ("Never commit secrets.", "Always commit the lockfile."),
    ],
)
def test_rules_that_can_both_hold_both_stand(wiki, one, other):
    file(wiki, one, "rule", day=1)
    file(wiki, other, "rule", day=2)
    assert [page.status for page in wiki.pages()] == ["active", "active"]


def test_a_rule_that_the_user_returns_to_stands_again(wiki):
    for day, tool in enumerate(("npm", "pnpm", "npm"), 1):
        file(wiki, f"Always use {tool}.", "rule", session=f"s{day}", day=day)
    assert {page.title: page.status for page in wiki.pages()} == {
        "Always use npm.": "active",
        "Always use pnpm.": "superseded",
    }


def test_claims_that_disagree_are_contested_until_one_goes(wiki):
    one = file(wiki, "The dev server listens on port 8080.", day=1)
    other = file(wiki, "The dev server listens on port 9090.", day=2)
    assert [page.status for page in wiki.pages()] == ["contested", "contested"]
    assert other.statement in wiki.read(one)
    assert "In dispute: 9090 or 8080" in wiki.read(one)
    wiki.forget(other)
    assert [page.status for page in wiki.pages()] == ["active"]
    assert not any(b"9090" in data for data in contents(wiki.folder).values())


def test_an_agent_can_neither_set_a_rule_nor_weaken_one(wiki):
    rule = wiki.add("Never push to main.", "rule")
    with pytest.raises(CompactError, match="Only the user"):
        wiki.add("Always push to main.", "Rule", by="agent")
    assert wiki.add("Push to main.", "decision", by="agent").evidence == "agent-claimed"
    assert wiki.find(rule.id).status == "active"


def test_an_open_question_closes_when_its_session_goes_on(wiki):
    asked = step(1, text="Open question: should `retry_limit` apply to each host or to the whole pool?")
    record(wiki, history(asked))
    assert [(page.label, page.status) for page in wiki.pages()] == [("question", "active")]
    record(wiki, history(asked, step(2, text="Made it per host.")))
    assert [page.status for page in wiki.pages()] == ["superseded"]
    assert lint(wiki.folder) == []


def test_hand_edits_win(wiki):
    record(wiki, session())
    (page,) = wiki.pages()
    edit(wiki, page.path, f"# {RULE}", "# Lint first\n\nMy own words.")
    edit(wiki, page.path, "label: rule", "label: decision  # not a rule\nowner: no")
    edit(wiki, "index.md", "# Overview", "# Our notes\n\nStart here.")
    edit(wiki, "index.md", "- [Glossary](glossary.md)\n", "")
    record(wiki, session("session-2"))
    text, index = wiki.read(page), (wiki.folder / "index.md").read_text()
    assert "# Lint first\n\nMy own words." in text
    assert "label: decision  # not a rule\nowner: no\n" in text
    assert len(wiki.find(page.id).sources) == 2
    assert "---\n\n# Our notes\n\nStart here.\n\n1 finding from 2 sessions" in index
    assert "## Decisions\n\n- [Lint first]" in index
    assert "Rules" not in index
    assert [hit.page.path for hit in wiki.search("start here")] == ["index.md"]
    assert "Glossary" not in index
    assert git(wiki.folder, "status", "--porcelain") == ""


def test_an_index_too_large_for_a_page_is_still_kept_up(wiki):
    wiki.add("Staging is rebuilt nightly.")
    edit(wiki, "index.md", "## Facts\n\n", "## Facts\n\n" + "- [An older finding](glossary.md)\n" * 20_000)
    page = wiki.add("Releases are cut on Mondays.")
    assert page.path in (wiki.folder / "index.md").read_text()
    assert wiki.broken_pages() == []


def test_a_status_set_by_hand_stays(wiki):
    old = file(wiki, "Always use npm.", "rule", day=1)
    file(wiki, "Always use pnpm.", "rule", day=2)
    edit(wiki, old.path, "status: superseded", "status: active")
    file(wiki, "Always use pnpm.", "rule", session="two", day=3)
    assert wiki.find(old.id).status == "active"


@pytest.mark.parametrize(
    "remove", [lambda wiki, page: wiki.forget(page), lambda wiki, page: (wiki.folder / page.path).unlink()]
)
def test_a_forgotten_finding_does_not_come_back(wiki, remove):
    record(wiki, session())
    remove(wiki, wiki.pages()[0])
    record(wiki, session())
    record(wiki, session("session-2", "always run the linter before you commit!"))
    assert wiki.pages() == []
    holding = {path.partition("/")[0] for path, data in contents(wiki.folder).items() if b"linter" in data}
    assert holding == {"conversations", "sessions"}
    assert "linter" not in brief(wiki.folder)
    assert wiki.add(RULE, "rule").status == "active"


def test_a_page_with_broken_front_matter_is_left_as_it_is(wiki):
    record(wiki, session())
    (page,) = wiki.pages()
    edit(wiki, page.path, "label: rule", "label: [rule")
    broken = (wiki.folder / page.path).read_bytes()
    record(wiki, session("session-2"))
    assert [file.read_bytes() for file in wiki.folder.glob("findings/*")] == [broken]
    assert wiki.search("linter")[0].page.path == page.path
    assert [problem.kind for problem in lint(wiki.folder)] == ["unreadable"]


def test_secrets_reach_no_page_no_index_and_no_commit(wiki):
    secret = "ghp_" + "Zq81xKp03LmN7vBt55RcYw29HdGf64Js"
    wiki.add(f"Deploy with {secret}.", title=f"Token {secret}", terms=[secret])
    record(wiki, session(request=f"Always export GH_TOKEN={secret} first."))
    assert not any(secret[4:].lower() in f"{path} {data}".lower() for path, data in contents(wiki.folder).items())
    (wiki.folder / "mine.md").write_text(f"My walrus token is {secret}")
    wiki.add("Something else entirely.")
    assert wiki.search("walrus")[0].snippet == "My walrus token is REDACTED"
    assert secret[4:] not in git(wiki.folder, "log", "--all", "--patch")
    assert not any(secret[4:14].lower().encode() in data.lower() for data in contents(cache_dir(wiki.folder)).values())
    assert [(problem.path, problem.kind) for problem in lint(wiki.folder)] == [("mine.md", "secret")]


@given(st.text("ab1 .\n`*_[]()<>!#\\&;-=|~:") | st.text())
def test_text_stays_text_in_markdown(text):
    line = markup.one_line(markup.printable(text))
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markup.inline(line))
    assert [token.type for token in tokens] == (["paragraph_open", "inline", "paragraph_close"] if line else [])
    assert {child.type for token in tokens for child in token.children or ()} <= {"text", "code_inline"}
    assert "`" in line or "".join(child.content for token in tokens for child in token.children or ()) == line


def test_awkward_text_comes_back_as_it_went_in(wiki):
    statement = 'no: "1.10" <img src=x> [a](b) `c*d` ../../e \\n 缓存 😀\n\n---\n\n## Evidence'
    page = wiki.add(statement + "\x1b[2J\ud800", terms=["no", "a: b"])
    assert (page.statement, page.terms[:2], page.problem) == (statement, ("no", "a: b"), "")
    assert page.path.count("/") == 1


def test_nothing_is_written_through_a_link_that_leaves_the_wiki(wiki, tmp_path):
    wiki.folder.mkdir(parents=True)
    (outside := tmp_path / "outside").mkdir()
    (wiki.folder / "findings").symlink_to(outside)
    with pytest.raises(CompactError, match="leads out"):
        wiki.add("Staging is rebuilt nightly.")
    assert not any(outside.iterdir())


def test_lint_finds_broken_links_duplicates_and_missing_files(wiki, project):
    (project / "src").mkdir()
    (project / "src/here.py").touch()
    wiki.add("Settings are read by `here.py`.")
    gone = wiki.add("Retries live in `src/gone.py`.")
    (wiki.folder / "copy.md").write_text("Settings are read by `here.py`.")
    (wiki.folder / "links.md").write_text(
        "[a](copy.md#top) [b](https://example.com) [c](no%20such.md) [[copy]] [[lost]]"
    )
    found = [(problem.kind, problem.path, problem.message) for problem in lint(wiki.folder, project)]
    assert sorted(kind for kind, _, _ in found) == ["broken-link", "broken-link", "duplicate", "missing-file"]
    assert ("missing-file", gone.path, "It is about src/gone.py, which is not in the project.") in found
