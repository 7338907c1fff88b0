"""Cuts and undoes by one append: a checkpoint, then the records that Codex itself writes after one.

Codex skips a torn line, and each line after the checkpoint only spares it work, so any prefix of the append resumes.
"""

import json
from collections.abc import Iterator

import msgspec

from compact.assistants.codex.locks import exclusive_access
from compact.assistants.codex.reader import Replacement, Thread
from compact.assistants.codex.records import ITEM, Checkpoint, Note, payload_of
from compact.assistants.codex.rollouts import is_compressed, rollouts_of_thread
from compact.assistants.codex.speech import SPEECH
from compact.assistants.jsonl import append, timestamp_now
from compact.errors import CannotCut
from compact.history.cuts import Cut
from compact.history.pictures import kept_pictures
from compact.history.providers import binds_thinking
from compact.wire import response_items as responses
from compact.wire.bodies import Item

FORMAT_VERSION = 1

_WENT_ON = "The session went on while the cut was being prepared. Try again."
# As on Codex's own summary, so that its approval review does not take a block for the user's word.
_WRITTEN_BY_HARNESS: dict[str, list[object]] = {
    "content_item_kinds": ["compaction.summary"],
    "content_item_metadata": [{"provenance": {"type": "harness", "hook": False}}],
}


def append_cut(thread: Thread, cut: Cut) -> None:
    _require_known_format(thread)
    history = thread.history()
    if not history.steps or history.steps[-1].id != cut.newest_id or cut.first_kept_id not in history.positions:
        raise CannotCut(_WENT_ON)
    if any(compaction.cut_id == cut.id for compaction in history.compactions):
        raise CannotCut("This cut has been made already.")
    tail_start = thread.starts[history.positions[cut.first_kept_id]]
    head, dropped = _before_tail(thread, tail_start)
    tail = thread.items[tail_start:]
    if unknown := next((item for item in (*dropped, *tail) if not responses.is_known(item)), None):
        raise _unknown(f"holds an item of type {responses.kind_of(unknown)!r}")
    blocks = [responses.block_item(block) | {responses.METADATA: _WRITTEN_BY_HARNESS} for block in cut.blocks]
    if urls := kept_pictures(cut, history.opening, history.steps):
        kinds = {name: value * len(urls) for name, value in _WRITTEN_BY_HARNESS.items()}
        blocks.append(responses.pictures_item(urls) | {responses.METADATA: kinds})
    note = Note(FORMAT_VERSION, cut.id, cut.first_kept_id, cut.tokens_before - cut.tokens_after)
    if binds_thinking(history.model):
        tail = list(filter(None, map(responses.without_thinking, tail)))
    items = _spliced(head, dropped, blocks, tail)
    _append_checkpoint(thread, note, "\n\n".join(cut.blocks), items, cut.tokens_after)


def append_undo(thread: Thread, cut_id: str) -> None:
    _require_known_format(thread)
    *_, before, last = [Replacement(0, []), Replacement(0, []), *thread.replacements]
    if not last.note or last.note.cut != cut_id:
        raise CannotCut("That cut is no longer in force: the session was compacted or rewound after it.")
    count = payload_of(thread.token_count, ITEM)
    tokens = int(count["info"]["last_token_usage"].get("total_tokens") or 0) if count else 0
    items = [*before.items, *thread.items[before.position :]]
    _append_checkpoint(thread, Note(FORMAT_VERSION, undoes=cut_id), "", items, tokens + last.note.saved_tokens)


def _before_tail(thread: Thread, tail_start: int) -> tuple[list[Item], list[Item]]:
    """What stays ahead of the blocks, and what they replace. Our earlier cuts play no part in either."""
    head_length = _head_length(thread.items)
    native = next((replacement for replacement in reversed(thread.replacements) if not replacement.note), None)
    if not native:
        return thread.items[:head_length], thread.items[head_length:tail_start]
    if tail_start < native.position:
        raise CannotCut(_WENT_ON)
    # Codex's compaction renews the instructions, and may have dropped the first request.
    first_request = (item for item in thread.items[:head_length] if responses.is_request(item, SPEECH))
    renewed = _head_length(native.items)
    head = [*(item for item in native.items[:renewed] if responses.outlasts_cuts(item, SPEECH)), *first_request]
    dropped = [*native.items[renewed:], *thread.items[native.position : tail_start]]
    return list({_wording(item): item for item in head}.values()), dropped


def _head_length(items: list[Item]) -> int:
    """How many items no cut touches: all up to the first request, or up to the first step if there is none."""
    for index, item in enumerate(items):
        if responses.is_by_model(item) or responses.is_request(item, SPEECH):
            return index + (not responses.is_by_model(item))
    return len(items)


def _spliced(head: list[Item], dropped: list[Item], blocks: list[Item], tail: list[Item]) -> list[Item]:
    """The context after a cut. What outlasts it follows the blocks, so that earlier blocks stay a cached prefix."""
    lasting = {_wording(item): item for item in reversed(dropped) if responses.outlasts_cuts(item, SPEECH)}
    kept = list(reversed(lasting.values()))
    return [
        *head,
        *(item for item in kept if responses.kind_of(item) in responses.OPAQUE_SUMMARIES),
        *blocks,
        *(item for item in kept if responses.kind_of(item) not in responses.OPAQUE_SUMMARIES),
        *tail,
    ]


def _wording(item: Item) -> str:
    """The same for items that tell the model the same."""
    return json.dumps({key: item[key] for key in item.keys() - {"id", responses.METADATA}}, sort_keys=True)


def _require_known_format(thread: Thread) -> None:
    mode = thread.meta.history_mode or "legacy"
    if is_compressed(thread.path):
        raise CannotCut("Codex has compressed this session. Resume it once, which makes it plain again.")
    if not thread.meta.id:
        raise _unknown("has no session_meta record")
    if mode not in ("legacy", "paginated"):
        raise _unknown(f"has the history mode {mode!r}")
    if mode == "paginated" and thread.last_ordinal is None:
        raise _unknown("is paginated, but its last record has no ordinal")
    if any(r.note and r.note.compact_cli > FORMAT_VERSION for r in thread.replacements):
        raise _unknown("was cut by a newer compact")
    if thread.missing_base:
        raise CannotCut(f"This session's history begins in the rollout {thread.missing_base}, which was not found.")


def _unknown(reason: str) -> CannotCut:
    return CannotCut(f"This Codex transcript {reason}. That format is not known, so the session is only observed.")


def _append_checkpoint(thread: Thread, note: Note, summary: str, items: list[Item], tokens: int) -> None:
    message = f"{msgspec.json.encode(note).decode()}\n{summary}"
    payloads = [("compacted", Checkpoint(message, items)), *_restated(thread, tokens)]
    now, first_ordinal = timestamp_now(), None if thread.last_ordinal is None else thread.last_ordinal + 1
    records = [
        {
            "timestamp": now,
            **({"ordinal": first_ordinal + n} if first_ordinal else {}),
            "type": kind,
            "payload": payload,
        }
        for n, (kind, payload) in enumerate(payloads)
    ]
    with exclusive_access(thread.path, thread.meta.id):
        if rollouts_of_thread(thread.path)[-1] != thread.path:
            raise CannotCut(_WENT_ON)
        append(thread.path, records, thread.size)


def _restated(thread: Thread, tokens: int) -> Iterator[tuple[str, Item]]:
    """Without these Codex would repeat its instructions, and trust the old size and compact over us."""
    told = [*(("world_state", line) for line in thread.world_states), ("turn_context", thread.turn_context)]
    yield from ((kind, payload) for kind, line in told if (payload := payload_of(line, ITEM)))
    if count := payload_of(thread.token_count, ITEM):
        info = count["info"]
        info["last_token_usage"] = dict.fromkeys(info["last_token_usage"], 0) | {"total_tokens": max(tokens, 0)}
        yield "event_msg", count
