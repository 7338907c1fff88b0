"""`compact wiki`."""

from pathlib import Path

import click

from compact.cli.options import json_option
from compact.cli.output import print_json, print_table, say, tell
from compact.cli.wiki_distil import distil
from compact.cli.wiki_pages import age, caught_up, folder_option, label_option, open_wiki, page_json
from compact.cli.wiki_review import review
from compact.wiki.findings import LABELS
from compact.wording import counted


@click.group()
def wiki() -> None:
    """Look after this project's wiki.

    PAGE is a finding's id, a session's id, a page's path or its title. Pages are plain markdown: edit them as you like.

    \b
    Examples:
      compact wiki list --label rule
      compact wiki add "Never edit generated files." --label rule
      git -C "$(compact wiki path)" log
    """


@wiki.command()
@json_option
def path(as_json: bool) -> None:
    """Print the wiki's folder, which may not exist yet.

    \b
    Example:
      cd "$(compact wiki path)"
    """
    folder = open_wiki(None).folder
    if as_json:
        print_json({"path": str(folder), "exists": folder.is_dir()})
    else:
        say(str(folder))


@wiki.command("list")
@label_option
@folder_option
@json_option
def list_pages(label: str | None, folder: Path | None, as_json: bool) -> None:
    """List the findings and your own pages, newest first.

    \b
    Examples:
      compact wiki list
      compact wiki list --label question --json
    """
    opened = open_wiki(folder)
    if not folder:
        caught_up(opened.folder)
    pages = opened.pages(label or "")
    if as_json:
        print_json([page_json(opened.folder, page) for page in pages])
    elif pages:
        rows = [
            (p.id or p.path, p.label, p.evidence, "broken" if p.problem else p.status, age(p), p.title) for p in pages
        ]
        print_table(("Page", "Label", "Evidence", "Status", "Age", "<Title"), rows, text_columns=4)
    elif label and opened.pages():
        tell(f"No finding has the label {label}. To see them all, leave out --label.")
    elif folder:
        tell(f"There is no markdown page in {folder}.")
    else:
        tell("No findings yet. Sessions add them under `compact watch`; so does `compact wiki add`.")


@wiki.command()
@click.argument("page")
@click.option("--line", type=click.IntRange(min=1), default=1, metavar="N", help="Start there. PAGE:N does the same.")
@folder_option
@json_option
def show(page: str, line: int, folder: Path | None, as_json: bool) -> None:
    """Print a page.

    \b
    Examples:
      compact wiki show 3fa94c1e
      compact wiki show glossary
    """
    opened = open_wiki(folder)
    if not folder:
        caught_up(opened.folder)
    found, line = opened.find_place(page, line)
    if as_json:
        print_json(page_json(opened.folder, found) | {"text": opened.read(found, line=line)})
    else:
        say(opened.read(found, line=line).rstrip("\n"))


@wiki.command()
@click.argument("statement", nargs=-1, required=True)
@click.option("--label", type=click.Choice(LABELS, False), metavar="L", help=f"One of: {', '.join(LABELS)}.")
@click.option("--title", default="", help="Default: the start of the statement.")
@click.option("--term", "terms", multiple=True, metavar="TEXT", help="Also find it by this. May be repeated.")
@json_option
def add(statement: tuple[str, ...], label: str | None, title: str, terms: tuple[str, ...], as_json: bool) -> None:
    """Add a finding in your own words, by default as a fact. `-` reads it from stdin.

    \b
    Examples:
      compact wiki add "Staging is rebuilt every night at 02:00 UTC."
      compact wiki add "Use pnpm, never npm." --label rule --term "package manager"
    """
    from compact.wiki.store import MAX_STATEMENT_CHARS

    text = " ".join(statement)
    if text == "-":
        with click.open_file("-", encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_STATEMENT_CHARS + 1)
    opened = open_wiki(None)
    page = opened.add(text, label or "fact", title=title, terms=terms)
    if as_json:
        print_json(page_json(opened.folder, page))
    else:
        say(str(opened.folder / page.path))


@wiki.command()
@click.argument("page")
@json_option
def forget(page: str, as_json: bool) -> None:
    """Delete a finding, or a session with its conversation and findings. No later reading brings it back.

    The wiki's git history keeps what was committed.

    \b
    Examples:
      compact wiki forget 3fa94c1e
      compact wiki forget last
    """
    from compact.learning.wikis import page_named

    opened = open_wiki(None)
    caught_up(opened.folder)
    opened, found = page_named(opened, page)
    gone = opened.forget(found)
    if as_json:
        print_json(page_json(opened.folder, found))
    else:
        title = next((one.title for one in gone if one.kind and one.session == found.session), found.title)
        say(f"Forgot: {title}" + f" ({counted(len(gone), 'page')})" * bool(found.kind))
    for session in dict.fromkeys(source.session for source in found.sources if source.quote):
        tell(f"Its session still holds the words. To forget that too: compact wiki forget {session}")


@wiki.command()
@click.argument("remote", default="")
@json_option
def sync(remote: str, as_json: bool) -> None:
    """Share the wiki through a git repository: take in what others wrote, settle conflicts, and send yours.

    REMOTE is remembered. Conversations are not sent unless wiki.share_conversations is set.

    \b
    Examples:
      compact wiki sync git@example.com:team/app-wiki.git
      compact wiki sync
    """
    from compact.wiki import merging
    from compact.wiki.redaction import redact

    opened = open_wiki(None)
    done = merging.sync(opened, remote)
    if as_json:
        print_json({"remote": redact(done.remote), "received": [page_json(opened.folder, p) for p in done.received]})
        return
    for page in done.received:
        if page.label == "rule" and page.status != "superseded":
            say(f"New rule: {page.title}")
    got = f"In step with {redact(done.remote)}: {counted(len(done.received), 'new finding')}."
    say(got if done.remote else "The pages are in order. Commit them with the project.")


@wiki.command()
@folder_option
@click.option("--fix", is_flag=True, help="First take secrets out of pages, file names and the wiki's git history.")
@json_option
def lint(folder: Path | None, fix: bool, as_json: bool) -> None:
    """Find broken pages and links, duplicates, secrets, and findings about files that are gone.

    Exits with 1 if it finds any.

    \b
    Example:
      compact wiki lint --json
    """
    from compact.locations import project_root
    from compact.wiki.lint import lint as problems_in

    opened = open_wiki(folder)
    if fix:
        pages, was_in_history = opened.remove_secrets()
        tell(f"Removed secrets from {counted(len(pages), 'page')}.")
        if was_in_history:
            tell("The git history held one, and was started again. If you ever pushed it, change that secret.")
    problems = problems_in(opened.folder, None if folder else project_root(Path.cwd()))
    if as_json:
        print_json([{"path": str(opened.folder / p.path), "kind": p.kind, "message": p.message} for p in problems])
    else:
        for problem in problems:
            say(f"{problem.path}: {problem.kind}: {problem.message}")
        tell(f"{counted(len(problems), 'problem')} in {opened.folder}")
    if problems:
        raise click.exceptions.Exit(1)


wiki.add_command(review)
wiki.add_command(distil)
