"""Joins wikis: this one with a remote, or with one that an earlier release kept for another path of the project."""

import re
from urllib.parse import unquote

from msgspec import Struct

from compact.errors import CompactError
from compact.files import private_dir, replace_file
from compact.locations import state_dir, wikis_dir
from compact.wiki import filed, glossary, repository, writer
from compact.wiki.files import page_text, split_front_matter, stamps
from compact.wiki.findings import EVIDENCE, Page
from compact.wiki.listings import has_hand_edits
from compact.wiki.places import is_ours
from compact.wiki.scrubbing import history_has_secret
from compact.wiki.store import Wiki
from compact.wiki.update import locked

_PREFERRED = {"status": ("superseded", "contested", "active"), "evidence": EVIDENCE}
_RELATED = re.compile(r"(?m)^\*\*(?:Superseded by|Supersedes|Contested by)\*\*: .*?\]\((\S+?-([0-9a-f]{8})\.md)\)")
_FIELD = re.compile(r"([a-z_]+):(.*)")


class Synced(Struct, frozen=True):
    remote: str
    received: list[Page]
    """The findings that are new here."""


def sync(wiki: Wiki, remote: str = "") -> Synced:
    """A wiki inside a project travels with the project's own git, so there only what a merge left is mended."""
    before = {page.path for page in wiki.pages()}
    if not is_ours(wiki.folder):
        if remote:
            raise CompactError("This wiki lies in the project, so the project's own git shares it. Leave out REMOTE.")
        _settle(wiki, list(stamps(wiki.folder)))
        return Synced("", [])
    if not remote and not wiki.folder.is_dir():
        raise CompactError(repository.NO_REMOTE)
    with wiki.update():
        pass
    with locked(wiki.folder):
        pulled = repository.pull(wiki.folder, remote)
    _settle(wiki, [*pulled.changed, *(page.path for page in (*wiki.pages("rule"), *wiki.broken_pages()))])
    if history_has_secret(wiki.folder, after=pulled.head):
        raise CompactError("Nothing was sent: the history seems to hold a secret. First run: compact wiki lint --fix")
    repository.push(wiki.folder, pulled.branch)
    return Synced(pulled.remote, [page for page in wiki.pages() if page.path not in before])


def absorb(wiki: Wiki, name: str) -> None:
    """Takes in the pages of that other wiki, which is then moved to `merged-wikis` in our state."""
    other, arrived = wikis_dir() / name, []
    with locked(wiki.folder):
        for path in [*stamps(other), filed.PATH, "conversations/.gitignore"]:
            source, target = other / path, private_dir(wiki.folder) / path
            if not source.is_file() or (target.is_file() and target.read_bytes() == source.read_bytes()):
                continue
            if not target.exists():
                replace_file(target, source.read_bytes())
            elif path in (filed.PATH, glossary.PATH):
                ours = target.read_bytes().splitlines()
                known = {*ours, *glossary.OWN_TERMS.encode().splitlines()}
                added = [line for line in source.read_bytes().splitlines() if line not in known]
                replace_file(target, b"\n".join([*ours, *added, b""]))
            elif not path.startswith("findings/") and has_hand_edits(text := page_text(source)):
                replace_file(target.with_stem(f"{target.stem}-from-{name}"), split_front_matter(text)[1].encode())
            arrived.append(path)
        other.rename(private_dir(state_dir() / "merged-wikis") / f"{name}-{other.stat().st_ctime_ns}")
    _settle(wiki, arrived)


def mended(text: str) -> str:
    """A finding's page after git has kept both sides' lines: each key once, and each source under `sources`."""
    front, body = split_front_matter(text)
    if not front or not re.search(r"(?m)^id: ", front):
        return text
    values: dict[str, list[str]] = {}
    items: dict[str, list[str]] = {}
    key = ""
    for line in front.splitlines():
        if field := _FIELD.fullmatch(line):
            values.setdefault(key := field[1], []).append(field[2])
        elif line.startswith("  - ") and key:
            items.setdefault("sources" if line.startswith("  - {") else key, []).append(line)
        else:
            return text
    lines = []
    for key, given in values.items():
        preferred = (f" {word}" for word in _PREFERRED.get(key, ()) if f" {word}" in given)
        value = next(preferred, max(given) if key == "date" else given[0])
        lines += [f"{key}:{value}", *dict.fromkeys(items.get(key, ()))]
    return text if lines == front.splitlines() else "\n".join(["---", *lines, "---", body])


def _settle(wiki: Wiki, paths: list[str]) -> None:
    with wiki.update() as update:
        drafts = update.drafts
        for path in (path for path in dict.fromkeys(paths) if path in drafts.pages and not drafts.pages[path].kind):
            if (text := page_text(wiki.folder / path)) != mended(text):
                drafts.write(path, mended(text))
        for path in [path for path, page in drafts.pages.items() if page.is_finding and page.id]:
            # One side related this page to one that the other side forgot.
            for name, id in set(_RELATED.findall(drafts.text(drafts.pages[path]) or "")):
                if not drafts.with_id(id):
                    drafts.edit(drafts.pages[path], writer.unrelating(Page(path=unquote(name), title="", id=id)))
        for path in sorted(set(paths)):
            if (page := drafts.pages.get(path)) and page.is_finding and page.status != "superseded":
                update.disputes.settle(page)
