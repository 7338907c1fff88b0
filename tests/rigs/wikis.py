"""Ways to fill a wiki and to look at it."""

import subprocess

from compact.wiki import extraction
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.findings import Finding, Source
from compact.wiki.notes import session_notes
from compact.wiki.settings import WikiSettings


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commits(folder):
    return int(git(folder, "rev-list", "--count", "HEAD"))


def contents(folder):
    """Of every file but git's own."""
    files = (file for file in folder.rglob("*") if file.is_file() and ".git" not in file.relative_to(folder).parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def file(wiki, statement, label="fact", *, session="one", day=1, evidence=None):
    """As if a session had said it on that day."""
    evidence = evidence or ("user-stated" if label == "rule" else "agent-claimed")
    source = Source(evidence=evidence, date=f"2026-03-{day:02}T09:00:00Z", assistant="claude", session=session)
    with wiki.update() as update:
        return update.file(Finding(label=label, statement=statement, source=source))


def extract(history, lessons=()):
    return extraction.extract(Dialogue(history), lessons)


def record(wiki, history, cuts=None, **settings):
    with wiki.update() as update:
        update.record(session_notes(history, cuts or {}), WikiSettings(**settings))
        update.apply(WikiSettings(**settings))
