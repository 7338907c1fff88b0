"""Cuts and undoes by one append: a boundary, then copies of all that the next request should hold."""

import uuid
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import msgspec

from compact.assistants.claude.checkpoints import checkpoints_for
from compact.assistants.claude.reader import read_history
from compact.assistants.claude.records import COPY_SUFFIX, Ours
from compact.assistants.claude.summaries import parts_of_ours
from compact.assistants.claude.tree import Node, Tree, nested_rules, prompt_key
from compact.assistants.jsonl import append, timestamp_now
from compact.errors import CannotCut
from compact.history.cuts import BLOCK_OPENING, Cut
from compact.history.pictures import anthropic_part, kept_pictures
from compact.history.providers import THINKING_BLOCKS, binds_thinking
from compact.wire.bodies import decode_leniently

FORMAT_VERSION = 1
KNOWN_MAJOR_VERSIONS = ("1", "2")

_Json = dict[str, Any]
_JSON = msgspec.json.Decoder(_Json)
_LOADED_TOOLS = "preCompactDiscoveredTools"
_INHERITED_KEYS = ("sessionId", "cwd", "version", "gitBranch", "entrypoint", "userType", "slug")


def append_cut(tree: Tree, cut: Cut) -> None:
    leaf = _checked_leaf(tree)
    folded = read_history(tree)
    history = folded.history
    if not history.steps or history.steps[-1].id != cut.newest_id or cut.first_kept_id not in history.positions:
        raise CannotCut("The session went on while the cut was being prepared. Try again.")
    tail = [node for draft in folded.drafts[history.positions[cut.first_kept_id] :] for node in draft.nodes]
    # One line holds the first request and the blocks, so that a torn append cannot leave one without the other.
    request = [block for row in _copies(tree, folded.request_nodes) for block in _content_of(row)]
    images = map(anthropic_part, kept_pictures(cut, history.opening, history.steps))
    summary = {
        **_inherited(tree, leaf),
        "type": "user",
        "isCompactSummary": True,
        "isVisibleInTranscriptOnly": True,
        "message": {"role": "user", "content": [*request, *map(_text_block, cut.blocks), *images]},
    }
    kept = sorted(filter(_is_conversation, tail), key=lambda node: node.position)
    copies = _copies(tree, kept)
    rows = [
        summary,
        *_copies(tree, nested_rules(tree)),
        *(_without_thinking(copies) if binds_thinking(history.model) else copies),
    ]
    _append_context(tree, leaf, rows, Ours(FORMAT_VERSION, cut=cut.id), cut.tokens_before)


def append_undo(tree: Tree, cut_id: str) -> None:
    """Naming the old leaf would be shorter, but would lose the turns made since the cut."""
    leaf = _checked_leaf(tree)
    folded = read_history(tree)
    if not folded.boundaries or folded.history.compactions[-1].cut_id != cut_id:
        raise CannotCut("That cut is no longer in force: the session was compacted or rewound after it.")
    if not folded.history.compactions[-1].before_step:
        raise CannotCut(
            "This session was forked after that cut, so only the session it came from holds what it dropped."
        )
    boundary, branch = folded.boundaries[-1], tree.branch(tree.leaf)
    rewound = set(map(prompt_key, set(branch).difference(tree.without_rewound(branch)))) - {None}
    loaded = filter(_is_sent, tree.loaded(boundary.parent))
    before = list(takewhile(lambda node: prompt_key(node) not in rewound, loaded))
    since = [node for node in folded.originals if node.position > boundary.position and _is_sent(node)]
    rows = list(_copies(tree, [*before, *since]))
    if binds_thinking(folded.history.model) and any(node.record.call_id for node in since):
        # Thinking made since is bound to the cut's prefix, and what is sent must be one unbroken run.
        rows = list(_without_thinking(rows))
    _append_context(tree, leaf, rows, Ours(FORMAT_VERSION, undoes=cut_id), 0)


def mend(tree: Tree) -> bool:
    """Finishes off an append that a kill or a power cut tore, unless the session has gone on since."""
    torn = tree.loaded(tree.leaf)[:1]
    ours = torn[0].record.compact_cli if torn and torn[0].parent else None
    if not (ours and ours.last_uuid and tree.leaf and tree.leaf.record.compact_cli) or ours.last_uuid in tree.by_uuid:
        return False
    before = [node for node in tree.loaded(torn[0].parent) if _is_sent(node)]
    # Hung where the torn append was, it takes that one's place on the branch.
    _append_context(
        tree, torn[0].parent or tree.leaf, list(_copies(tree, before)), Ours(FORMAT_VERSION, undoes="torn"), 0
    )
    return True


def _checked_leaf(tree: Tree) -> Node:
    if tree.leaf is None:
        raise CannotCut("No conversation was recognised in this transcript, so it is only observed.")
    version = str(next((node.record.version for node in reversed(tree.nodes) if node.record.version), "1"))
    if version.partition(".")[0] not in KNOWN_MAJOR_VERSIONS:
        raise CannotCut(f"The format of Claude Code {version} is not known, so this session is only observed.")
    return tree.leaf


def _loaded_tools(tree: Tree) -> list[str]:
    """The deferred tools that a search has loaded. The client offers only those that its history names."""
    names = set[object]()
    for node in tree.loaded(tree.leaf):
        if node.record.is_boundary:
            [boundary] = _copies(tree, [node])
            names.update((boundary.get("compactMetadata") or {}).get(_LOADED_TOOLS) or ())
        for block in node.record.blocks:
            parts = block.content if isinstance(block.content, list) else ()
            names.update(part["tool_name"] for part in parts if isinstance(part, dict) and "tool_name" in part)
    return sorted(map(str, names))


def _is_sent(node: Node) -> bool:
    return node.record.type in ("user", "assistant", "attachment", "system") and not node.record.is_boundary


def _is_conversation(node: Node) -> bool:
    attachment = node.record.attachment
    return attachment.is_said_once if attachment else node.record.type in ("user", "assistant")


def _copies(tree: Tree, nodes: Iterable[Node]) -> Iterator[_Json]:
    with tree.path.open("rb") as file:
        for node in nodes:
            file.seek(node.offset)
            row = decode_leniently(file.readline(), _JSON)
            if node.parent and row["type"] == "queue-operation":
                prompt = {"type": "queued_command", "prompt": row["content"], "commandMode": "prompt"}
                row = {**_inherited(tree, node.parent), "type": "attachment", "attachment": prompt}
                row["timestamp"] = node.record.timestamp
            elif node.record.call_id:
                # With its old usage the client would think the context full, and compact over us.
                row["message"]["usage"] = _zeroed(row["message"].get("usage") or {})
                row["message"]["id"] = node.record.call_id
            yield row


def _content_of(row: _Json) -> list[_Json]:
    content = row["attachment"]["prompt"] if row["type"] == "attachment" else row["message"]["content"]
    if isinstance(content, str):
        is_cut = row.get("isCompactSummary") or row.get("rowSource") == "hook"
        return [_text_block(text) for text in (is_cut and parts_of_ours(content)[:1]) or [content]]
    if row.get("isCompactSummary"):
        # A fork has its first request only in front of the cut that it inherited.
        content = content[
            : max(i for i, block in enumerate(content) if str(block.get("text")).startswith(BLOCK_OPENING))
        ]
    return [block for block in content if isinstance(block, dict) and block.get("type") != "tool_result"]


def _message_of(row: _Json) -> _Json:
    message = row.get("message")
    return message if isinstance(message, dict) else {}


def _text_block(text: str) -> _Json:
    return {"type": "text", "text": text}


def _zeroed(usage: _Json) -> _Json:
    counters = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return {key: value for key, value in usage.items() if isinstance(value, str)} | dict.fromkeys(counters, 0)


def _without_thinking(rows: Iterable[_Json]) -> Iterator[_Json]:
    """A thinking block is bound to the prefix that it was made under; the provider rejects it under another."""
    for row in rows:
        if row["type"] == "assistant" and isinstance(content := _message_of(row).get("content"), list):
            row["message"]["content"] = [block for block in content if block.get("type") not in THINKING_BLOCKS]
            if not row["message"]["content"]:
                continue
        yield row


def _inherited(tree: Tree, leaf: Node) -> _Json:
    [row] = _copies(tree, [leaf])
    return {key: row[key] for key in _INHERITED_KEYS if key in row} | {
        "isSidechain": False,
        "timestamp": timestamp_now(),
    }


def _append_context(tree: Tree, leaf: Node, rows: list[_Json], ours: Ours, tokens_before: int) -> None:
    boundary: _Json = {
        **_inherited(tree, leaf),
        "type": "system",
        "subtype": "compact_boundary",
        "content": "Conversation compacted",
        "level": "info",
        "logicalParentUuid": leaf.record.uuid,
        "compactMetadata": {"trigger": "manual", "preTokens": tokens_before},
    }
    if tools := _loaded_tools(tree):
        boundary["compactMetadata"][_LOADED_TOOLS] = tools
    parent, renamed = None, dict[str, str]()
    for row in (boundary, *rows):
        if row["type"] == "assistant" and _message_of(row):
            call_id = row["message"].get("id") or row["uuid"]
            # Clients up to 2.1.300 join all lines with one message id, even across a boundary.
            row["message"]["id"] = f"{call_id.partition(COPY_SUFFIX)[0]}{COPY_SUFFIX}{boundary['uuid'][:8]}"
        renamed[str(row.get("uuid"))] = fresh = str(uuid.uuid4())
        row.update(uuid=fresh, parentUuid=parent, compactCli=ours)
        if "sourceToolAssistantUUID" in row:
            row["sourceToolAssistantUUID"] = renamed.get(str(row["sourceToolAssistantUUID"]), parent)
        parent = fresh
    boundary["compactCli"] = msgspec.structs.replace(ours, last_uuid=parent)
    pointer = {"type": "last-prompt", "leafUuid": parent, "sessionId": boundary.get("sessionId", tree.session.id)}
    append(tree.path, [*checkpoints_for(tree, renamed), boundary, *rows, pointer], tree.size)
