"""A finding's page. Once written, it is only added to, so that whatever a person changed in it stays."""

import io
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from compact.history.refs import digest
from compact.wiki import front_matter
from compact.wiki.files import split_front_matter
from compact.wiki.findings import CONVERSATIONS, EVIDENCE, FORMAT_VERSION, SUGGESTION, Finding, Page, Source
from compact.wiki.markup import code, inline, link, paragraphs
from compact.wiki.words import fold

_EVIDENCE_HEADING = "## Evidence"
_SLUG_CHARS = 50

Edit = Callable[[dict[str, Any], str], str]
"""Changes the front matter in place, and returns the new body."""


def finding_id(finding: Finding) -> str:
    """From all that stands on a line of its own, so that two people's pages of one name differ only in their lists."""
    return digest(finding.label, finding.source.evidence, finding.title, finding.statement, digits=8)


def finding_path(finding: Finding) -> str:
    slug = "-".join(re.findall(r"[^\W_]+", fold(finding.title).lower()))
    if len(slug) > _SLUG_CHARS:
        slug = slug[:_SLUG_CHARS].rpartition("-")[0] or slug[:_SLUG_CHARS]
    folder = "suggestions" if finding.label == SUGGESTION else "findings"
    return f"{folder}/{slug or finding.label}-{finding_id(finding)}.md"


def session_path(assistant: str, session_id: str) -> str:
    """Ids that are made from the time share their first digits, so a hash tells them apart."""
    start = re.sub(r"[^a-z0-9]", "", session_id.lower())[:8]
    return f"sessions/{re.sub(r'[^a-z0-9]', '', assistant) or 'session'}-{start}-{digest(session_id, digits=4)}.md"


def conversation_path(assistant: str, session_id: str) -> str:
    """Subagents' ids start alike, and there are many of them, so the hash is longer than a session page's."""
    name = session_path(assistant, session_id).removeprefix("sessions/").rpartition("-")[0]
    return f"{CONVERSATIONS}/{name}-{digest(session_id, digits=10)}.md"


def new_page(finding: Finding) -> str:
    fields = {
        "version": FORMAT_VERSION,
        "id": finding_id(finding),
        "label": front_matter.Plain(finding.label),
        "evidence": front_matter.Plain(finding.source.evidence),
        "status": front_matter.Plain("active"),
        "terms": list(finding.terms),
        "sources": [_source_fields(finding.source)],
    }
    statement = paragraphs(finding.statement) if finding.statement != finding.title else []
    body = "\n\n".join([f"# {inline(finding.title)}", *statement, _EVIDENCE_HEADING, _source_item(finding.source)])
    return f"{front_matter.written(fields)}\n{body}"


def edited(text: str, edit: Edit) -> str:
    """Comments and the order of keys stay. Raises `ValueError` if the front matter is no YAML."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml, stream = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 1_000_000
    yaml.indent(sequence=4, offset=2)
    front, body = split_front_matter(text)
    try:
        fields = yaml.load(front or "") or {}
        body = edit(fields, body)
        yaml.dump(fields, stream)
    except YAMLError as error:
        raise ValueError(error) from error
    return f"---\n{stream.getvalue()}---\n{body}"


def dating(date: str) -> Edit:
    def edit(fields: dict[str, Any], body: str) -> str:
        fields["date"] = _quoted(date)
        return body

    return edit


def dropping_sources(session: Page) -> Edit:
    def edit(fields: dict[str, Any], body: str) -> str:
        sources = _list(fields, "sources")
        fields["sources"] = [
            one for one in sources if not isinstance(one, dict) or one.get("session") != session.session
        ]
        target = re.escape(session_path(session.assistant, session.session))
        return re.sub(rf"(?m)^- .*{target}.*\n(?:  > .*\n?)?", "", body)

    return edit


def adding_source(source: Source) -> Edit:
    def edit(fields: dict[str, Any], body: str) -> str:
        earlier = [entry.get("evidence") for entry in _list(fields, "sources") if isinstance(entry, dict)]
        strongest = next((kind for kind in EVIDENCE if kind in earlier), None)
        if strongest and fields.get("evidence") == strongest:
            fields["evidence"] = next(kind for kind in EVIDENCE if kind in (strongest, source.evidence))
        _list(fields, "sources").append(_quoted(_source_fields(source)))
        return f"{body.rstrip()}\n{_source_item(source)}"

    return edit


def relating(page: Page, relation: str, other: Page, remark: str = "") -> Edit:
    """`relation` is "Superseded by", "Supersedes" or "Contested by"."""

    def edit(fields: dict[str, Any], body: str) -> str:
        if relation != "Supersedes":
            key = relation.lower().replace(" ", "_")
            fields["status"] = key.removesuffix("_by")
            _list(fields, key).append(_quoted(other.id or other.path))
        note = f"**{relation}**: {link(other.title, relative(page.path, other.path))}{remark}"
        above, heading, below = body.partition(f"\n{_EVIDENCE_HEADING}\n")
        return f"{above.rstrip()}\n\n{note}\n{heading}{below}"

    return edit


def unrelating(other: Page) -> Edit:
    """Takes back all that `relating` said of the other page."""

    def edit(fields: dict[str, Any], body: str) -> str:
        for key in ("superseded_by", "contested_by"):
            if key in fields and (other.id or other.path) in _list(fields, key):
                fields[key].remove(other.id or other.path)
                if not fields[key]:
                    del fields[key]
                    if fields.get("status") == key.removesuffix("_by"):
                        fields["status"] = "contested" if fields.get("contested_by") else "active"
        name = re.escape(link("", PurePosixPath(other.path).name)[3:])
        return re.sub(rf"^\*\*(?:Superseded by|Supersedes|Contested by)\*\*: .*{name}.*\n\n?", "", body, flags=re.M)

    return edit


def relative(from_path: str, to_path: str) -> str:
    here, there = PurePosixPath(from_path).parent, PurePosixPath(to_path)
    return there.name if here == there.parent else "../" * len(here.parts) + to_path


def _source_fields(source: Source) -> dict[str, Any]:
    return {name: value for name in Source.__struct_fields__ if (value := getattr(source, name))}


def _quoted(value: object) -> object:
    """As `front_matter.written` has it. A source stands on one line, so that git can merge two lists of them."""
    from ruamel.yaml.comments import CommentedMap
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString

    if isinstance(value, dict):
        fields = CommentedMap((name, _quoted(item)) for name, item in value.items())
        fields.fa.set_flow_style()
        return fields
    return DoubleQuotedScalarString(value) if isinstance(value, str) else value


def _source_item(source: Source) -> str:
    parts = [source.evidence, source.date[:10]]
    if source.session and (source.step or source.quote):
        name = f"{source.assistant} session {source.session[:8]}"
        parts.append(link(name, f"../{session_path(source.assistant, source.session)}"))
        parts.append(f"step {source.step}" if source.step else "first request")
    else:
        parts.append("added directly")
    if source.branch:
        parts.append(f"branch {code(source.branch)}")
    return f"- {', '.join(filter(None, parts))}\n" + (f"  > {inline(source.quote)}\n" if source.quote else "")


def _list(fields: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(fields.get(key), list):
        fields[key] = [fields[key]] if fields.get(key) else []
    found: list[Any] = fields[key]
    return found
