"""Says what a cut means for the client's rows. The client's handle of a row is the uuid of its record."""

import time
from itertools import chain
from pathlib import Path

from msgspec import Struct

from compact.assistants.claude.speech import attached_text, messages_of
from compact.assistants.claude.summaries import summary_text, with_empty_lines
from compact.assistants.claude.tree import Node, Tree, nested_rules
from compact.assistants.jsonl import unix_seconds
from compact.errors import CannotCut
from compact.files import file_holds
from compact.history.cuts import Cut
from compact.history.pictures import kept_pictures
from compact.history.providers import THINKING_BLOCKS, binds_thinking
from compact.history.sessions import Session
from compact.history.steps import CommandText, History, Message
from compact.policies.blocks import image_stubs

QUEUED_IMAGE = "the newest request has an image and was typed during a turn, so a cut could not keep it"

_FLUSH_WAIT_SECONDS = 1.5


class Rows(Struct, frozen=True):
    """The client's summary, then `image_rows`, then the rows from `first_kept_row` on but for `thinking_rows`."""

    summary: str
    image_rows: list[str]
    first_kept_row: str
    thinking_rows: list[str]


def tree_up_to(session: Session, newest_row: str) -> Tree:
    """The client writes its transcript up to a tenth of a second late, and after a rewind its end is another row."""
    deadline = time.monotonic() + _FLUSH_WAIT_SECONDS
    while True:
        if file_holds(Path(session.path), newest_row) and newest_row in (tree := Tree(session)).by_uuid:
            # A row that a compaction has just kept stands before its boundary in the file.
            if newest_row not in map(_uuid, _just_kept(tree)):
                tree.leaf = tree.by_uuid[newest_row]
            return tree
        if time.monotonic() > deadline:
            raise CannotCut(f"The newest message of this session is not in {session.path}.")
        time.sleep(0.01)


def rows_of(cut: Cut, tree: Tree, history: History, model: str) -> Rows:
    """`model` is that of the next call."""
    loaded = tree.loaded(tree.leaf)
    start = next((index for index, node in enumerate(loaded) if node.record.call_id == cut.first_kept_id), None)
    if start is None:
        raise CannotCut("The first step to keep is not in the client's context.")
    thinking = [node for node in loaded[start:] if any(block.type in THINKING_BLOCKS for block in node.record.blocks)]
    if not binds_thinking(model):
        thinking = []
    if any(block.type not in THINKING_BLOCKS for node in thinking for block in node.record.blocks):
        raise CannotCut("A step to keep has its thinking in one row with its answer, and the two cannot be parted.")
    holder, first = _holder_of_images(cut, loaded[:start], history), history.first_request
    if holder and holder.record.attachment:
        raise CannotCut(QUEUED_IMAGE)
    request = (
        "\n".join(filter(None, [first.text, image_stubs("", first, are_kept=_is_only_request(history)).text]))
        if first
        else ""
    )
    summary = summary_text(request, cut.blocks, is_subagent=bool(history.session.parent_id))
    ending = _end_of_plan_mode(loaded[loaded.index(holder) : start]) if holder else ""
    rules = [attached_text(a, node.record.rendered) for node in nested_rules(tree) if (a := node.record.attachment)]
    return Rows(
        with_empty_lines("\n\n".join(filter(None, [summary, *rules, ending]))),
        [_uuid(holder)] if holder else [],
        _uuid(loaded[start]),
        list(map(_uuid, thinking)),
    )


def objection_to(cut: Cut, tree: Tree, history: History) -> str:
    holder = _holder_of_images(cut, tree.loaded(tree.leaf), history) if cut.pictures else None
    return QUEUED_IMAGE if holder and holder.record.attachment else ""


def _holder_of_images(cut: Cut, nodes: list[Node], history: History) -> Node | None:
    """The record of the newest request, if it has images. A plugin cannot make a row with one, only keep it."""
    first = history.first_request
    urls = first.pictures if first and _is_only_request(history) else kept_pictures(cut, history.opening, history.steps)
    held = (n for n in reversed(nodes) if urls and any(urls[0] in m.pictures for m in messages_of(n.record, 0)))
    return next(held, None)


def _is_only_request(history: History) -> bool:
    later = chain(history.after_first_request, *(step.after for step in history.steps))
    return all(message.origin == "harness" for message in later)


def _end_of_plan_mode(dropped: list[Node]) -> str:
    """A kept request brings the reminders that came with it. The client corrects all of them but this one."""
    kinds = [node.record.attachment.type for node in dropped if node.record.attachment]
    modes = [kind for kind in kinds if kind in ("plan_mode", "plan_mode_exit")]
    has_ended = "plan_mode" in modes and modes[-1] == "plan_mode_exit"
    return "Plan mode has ended since the request that follows was made." if has_ended else ""


def opening_for_protocol_1(cut: Cut, tree: Tree, history: History) -> dict[str, object]:
    """Those plugins keep the rows up to `request_row`, and make a row of each text."""
    request, loaded = history.first_request, tree.loaded(tree.leaf)
    # The row of a slash command carries what it stands for, which the blocks hold too.
    is_command = request and not request.images and any(isinstance(m, CommandText) for m in history.opening)
    request_node = _request_node(loaded, request) if request and not is_command else None
    # Without its row, as after the client's own summary, the first request comes back as text.
    restored = [request.text] if request and request.text.strip() and request_node is None else []
    return {"request_row": _uuid(request_node) or None, "texts": [*restored, *cut.blocks]}


def _just_kept(tree: Tree) -> list[Node]:
    """What the last compaction kept by reference, if no call has been made since."""
    since = tree.branch(tree.leaf, across_boundaries=False)
    is_fresh = since and since[0].record.is_boundary and not any(node.record.call_id for node in since)
    return tree.preserved_by(since[0]) if is_fresh else []


def _request_node(loaded: list[Node], request: Message) -> Node | None:
    for node in loaded:
        record = node.record
        if record.call_id or record.is_compact_summary or record.row_source == "hook":
            return None
        if record.type == "user" and request in messages_of(record, unix_seconds(record.timestamp)):
            return node
    return None


def _uuid(node: Node | None) -> str:
    return (node and node.record.uuid) or ""
