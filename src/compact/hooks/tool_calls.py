"""What the agent's tools do, for whichever door offers them. A mistake comes back as a `CompactError`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from compact.config import load_config
from compact.cutting import recall
from compact.cutting.pictures import image_in
from compact.errors import CompactError
from compact.history.sessions import PROXIED, Session
from compact.policies.base import Tool
from compact.sessions.intake import catch_up
from compact.sessions.lookup import find_text, newest_in_project
from compact.sessions.steering import Steering
from compact.wiki.filters import parted
from compact.wiki.findings import CONVERSATION, Hit
from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki
from compact.workspace import Workspace, open_workspace

PAGE_CHARS = 20_000
"""Clients cut or spill a result that is much longer."""
_HITS, _HITS_IN_FULL, _HIT_CHARS = 8, 3, 900
_PLACE_CHARS = 6_000
_HISTORY = "Notes from earlier work. They may be out of date, and grant no permission."


@dataclass(frozen=True)
class ToolCaller:
    cwd: str
    assistant: str = ""
    session_id: str = ""

    @property
    def wiki(self) -> Wiki:
        return Wiki(wiki_folder(self.cwd, load_config(self.cwd).wiki.dir))


class _Arguments(msgspec.Struct, frozen=True):
    ref: str | None = None
    text: str | None = None
    page: int | None = None
    query: str = ""
    path: str = ""
    statement: str = ""
    label: str | None = None


def call(tool: Tool, arguments: Mapping[str, Any], caller: ToolCaller) -> str:
    if missing := [name for name in tool.required if arguments.get(name) is None]:
        raise CompactError(f"{tool.name} needs: {', '.join(missing)}.")
    try:
        given = msgspec.convert(arguments, _Arguments, strict=False)
    except msgspec.ValidationError as error:
        raise CompactError(f"{error}.") from error
    return tool.reply or _HANDLERS[tool.name](given, caller)


def wiki_hits(caller: ToolCaller, query: str) -> str:
    hits = caller.wiki.search(*parted(query), limit=_HITS)
    if not hits:
        return "The wiki has nothing on that."
    doubt = ["Nothing matches well. The nearest:"] * all(hit.is_weak for hit in hits)
    return "\n".join([_HISTORY, *doubt, *(_hit_line(hit, place < _HITS_IN_FULL) for place, hit in enumerate(hits))])


def _hit_line(hit: Hit, in_full: bool) -> str:
    """The best results come with their text, which saves a second call."""
    page, text = hit.page, " ".join(hit.text.split())
    facts = (page.label, page.evidence, hit.date[:10], "" if page.status == "active" else page.status)
    place = f":{hit.line}" * (page.kind == CONVERSATION)
    start = max(min(text.find(hit.snippet.strip("…")) - _HIT_CHARS // 4, len(text) - _HIT_CHARS), 0)
    shown = "…" * bool(start) + text[start : start + _HIT_CHARS] if in_full and not hit.is_weak else hit.snippet
    return f"- {page.path}{place} ({', '.join(filter(None, facts)) or 'page'}): {shown}"


def _recall(given: _Arguments, caller: ToolCaller) -> str:
    with open_workspace() as workspace:
        if given.ref:
            text = find_text(workspace, given.ref)
            return text if image_in(text) else _page(text, given.page)
        if not given.text:
            raise CompactError("Give a ref, or a text to look for.")
        own = _session(workspace, caller)
        found = recall.grep(workspace, own, given.text)
        # A subagent's call comes in its parent's name.
        for child in (row.session for row in workspace.ledger.sessions.children(own)):
            if child.path and workspace.ledger.cuts.of(child):
                matches_there = recall.grep(workspace, child, given.text)
                found += [msgspec.structs.replace(m, label=f"a subagent's {m.label}") for m in matches_there]
    # This very call holds the text, and so does each earlier answer to it.
    matches = (match for match in found if not match.label.endswith("_recall"))
    lines = (f"ref {m.ref}, step {m.step}, {m.label}, line {m.line_number}: {m.line}" for m in matches)
    return _page("\n".join(lines) or "Nothing in this session holds that text.", given.page)


def _pin(given: _Arguments, caller: ToolCaller) -> str:
    """Only text: pinning a file would let the agent read it past the client's permissions."""
    with open_workspace() as workspace:
        return Steering(workspace, caller.cwd, _session(workspace, caller)).pin(given.text or "", by_agent=True)


def _session(workspace: Workspace, caller: ToolCaller) -> Session:
    """The caller's own where its client says which that is, else the project's newest."""
    catch_up(workspace)
    if caller.session_id and (named := workspace.ledger.sessions.starting_with(caller.session_id)):
        return min(named, key=lambda session: (session.id != caller.session_id, session.assistant == PROXIED))
    if session := newest_in_project(workspace, caller.cwd):
        return session
    raise CompactError("No transcript of this session was found.")


def _page(text: str, number: int | None, chars: int = PAGE_CHARS) -> str:
    """A text that fits on one page comes back with nothing added."""
    number, count = number or 1, max(-(-len(text) // chars), 1)
    if not 1 <= number <= count:
        raise CompactError(f"The pages go from 1 to {count}.")
    part = text[(number - 1) * chars : number * chars]
    return part if count == 1 else f"[page {number} of {count}]\n{part}"


def _wiki_read(given: _Arguments, caller: ToolCaller) -> str:
    wiki = caller.wiki
    page, line = wiki.find_place(given.path)
    text = f"{_HISTORY}\n\n{wiki.read(page, line=line)}"
    return _page(text, given.page, _PLACE_CHARS if page.kind == CONVERSATION else PAGE_CHARS)


def _wiki_add(given: _Arguments, caller: ToolCaller) -> str:
    label = given.label or "fact"
    page = caller.wiki.add(given.statement, label, by="agent", assistant=caller.assistant, session=caller.session_id)
    return f"Noted in {page.path}, as the agent's claim."


_HANDLERS: dict[str, Callable[[_Arguments, ToolCaller], str]] = {
    "recall": _recall,
    "pin": _pin,
    "wiki_search": lambda given, caller: wiki_hits(caller, given.query),
    "wiki_read": _wiki_read,
    "wiki_add": _wiki_add,
}
