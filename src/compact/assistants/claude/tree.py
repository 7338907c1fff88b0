"""One session's records as the tree that `parentUuid` makes of them, and the branch that a resume would load."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from compact.assistants.claude.queue import unrecorded_prompts
from compact.assistants.claude.records import RECORD, ApiMessage, Block, Record, subagent_id
from compact.assistants.claude.reused_ids import AnswerNames
from compact.assistants.claude.summaries import parts_of_ours
from compact.assistants.jsonl import Records
from compact.errors import CompactError
from compact.history.sessions import Session

_CHAIN_TYPES = ("user", "assistant", "attachment", "system")


class Node(Struct, eq=False, gc=False):
    record: Record
    position: int
    offset: int
    """Of its line in the file."""
    segment: int
    """How many boundaries the file has up to and including it."""
    parent: "Node | None"
    """For a boundary, the record that it followed. The client loads nothing across one."""


class Tree:
    def __init__(self, session: Session) -> None:
        if not session.path:
            raise CompactError(f"Session {session.id} left no transcript of its own; only its usage is known.")
        self.session, self.path = session, Path(session.path)
        self.nodes: list[Node] = []
        self.by_uuid: dict[str, Node] = {}
        self.leaf: Node | None = None
        self._calling: dict[str, Node] = {}
        self._sidechain_roots: dict[str, str] = {}
        self._responses: dict[tuple[int, str], list[Node]] = defaultdict(list)
        self._dependants: dict[Node, list[Node]] = {}
        """For a tool call, and in turn for each record listed: its results and the notes that hang from it."""
        self._is_agent_file = self.path.stem.startswith("agent-")
        self.size = self.path.stat().st_size
        lines, names = Records(self.path, RECORD), AnswerNames()
        written = [(record, lines.offset) for record in lines]
        for record, offset in _parents_first(written):
            if record.type == "last-prompt":
                self._move_leaf(self.by_uuid.get(record.leaf_uuid or ""))
            elif record.uuid and record.uuid not in self.by_uuid and self._is_own(record):
                names.rename(record)
                self._add(record, record.uuid, offset)
        self.queued: dict[Node, list[Node]] = defaultdict(list)
        """Prompts that only the queue's log holds, by the record that each follows. They are on no branch."""
        for index, record, follows in unrecorded_prompts([record for record, _ in written]):
            if node := self.by_uuid.get(follows):
                self.queued[node].append(Node(record, node.position, written[index][1], node.segment, node))

    def branch(self, leaf: Node | None, *, across_boundaries: bool = True) -> list[Node]:
        """The leaf's ancestors in the order written, with the parallel calls and results that hang beside them."""
        found: set[Node] = set()
        while leaf:
            found.add(leaf)
            leaf = leaf.parent if across_boundaries or not leaf.record.is_boundary else None
        for response in {(node.segment, node.record.call_id) for node in found}:
            beside = list(self._responses.get(response, ()))
            for node in beside:
                beside += self._dependants.get(node, ())
            found.update(beside)
        return _in_order(found)

    def loaded(self, leaf: Node | None) -> list[Node]:
        """What the client sends when it resumes at this leaf, with the records that a boundary keeps by reference."""
        nodes = self.branch(leaf, across_boundaries=False)
        if nodes and nodes[0].record.is_boundary:
            end = next((index for index, node in enumerate(nodes, 1) if node.record.is_compact_summary), 2)
            return [*nodes[:end], *self.preserved_by(nodes[0]), *nodes[end:]]
        return nodes

    def without_rewound(self, branch: list[Node]) -> list[Node]:
        """A rewind to a prompt that a compaction copied also takes back its original, and all that followed that."""
        on_branch, segments = set(branch), {node.segment for node in branch if node.record.is_boundary}
        left = (node for node in self.nodes if node.segment in segments and node not in on_branch)
        copies = {key: node for node in left if (key := prompt_key(node))}
        spans = [
            (node.position, copy.segment)
            for node in (branch if copies else ())
            if (copy := copies.get(prompt_key(node) or ("", ""))) and node.segment < copy.segment
        ]
        return [
            node
            for node in branch
            if not any(position <= node.position and node.segment < segment for position, segment in spans)
            or node.record.is_boundary
            or node.record.is_compact_summary
            or node.record.row_source == "hook"
        ]

    def preserved_by(self, boundary: Node) -> list[Node]:
        details = boundary.record.compact_metadata
        if details and details.preserved_messages:
            return [self.by_uuid[uuid] for uuid in details.preserved_messages.uuids if uuid in self.by_uuid]
        segment = details.preserved_segment if details else None
        if segment and (head := self.by_uuid.get(segment.head_uuid)):
            return [n for n in self.branch(self.by_uuid.get(segment.tail_uuid)) if n.position >= head.position]
        return []

    def _add(self, record: Record, uuid: str, offset: int) -> None:
        is_plain = isinstance(message := record.message, ApiMessage) and isinstance(message.content, str)
        if (
            is_plain
            and (record.is_compact_summary or record.row_source == "hook")
            and (parts := parts_of_ours(record.text))
        ):
            record.message = ApiMessage(content=[Block("text", part) for part in parts])
        previous = self.nodes[-1] if self.nodes else None
        segment = (previous.segment if previous else 0) + record.is_boundary
        wanted = record.logical_parent_uuid if record.is_boundary else record.parent_uuid
        # A parent that is missing was on a line that we skipped; what it followed is still the user's history.
        parent = self.by_uuid.get(wanted or "") or (self.leaf if wanted or record.is_boundary else None)
        node = Node(record, len(self.nodes), offset, segment, parent)
        for block in record.blocks:
            if block.type == "tool_use":
                self._calling[block.id], self._dependants[node] = node, []
            elif block.type == "tool_result" and (caller := self._calling.get(block.tool_use_id)):
                if caller.segment < segment:
                    continue
                self._depend(node, caller)
                if parent and parent.segment < caller.segment:
                    # After a plugin's compaction, a kept result still names the call from before the boundary.
                    node.parent = caller
        if record.type in ("attachment", "system") and not record.is_boundary and parent in self._dependants:
            self._depend(node, parent)
        if record.call_id:
            self._responses[segment, record.call_id].append(node)
        self.nodes.append(node)
        self.by_uuid[uuid] = node
        if record.type in _CHAIN_TYPES:
            self.leaf = node

    def _depend(self, node: Node, on: Node) -> None:
        if node not in self._dependants:
            self._dependants[on].append(node)
            self._dependants[node] = []

    def _move_leaf(self, named: Node | None) -> None:
        """`last-prompt` names the branch to resume. The client goes on to that branch's end."""
        node = self.leaf
        while named and node and node.position > named.position:
            node = node.parent
        if named and node is not named:
            self.leaf = named

    def _is_own(self, record: Record) -> bool:
        if self._is_agent_file or not record.is_sidechain:
            return self._is_agent_file or not self.session.parent_id
        agent, own = record.agent_id, (record.uuid or "")[:8]
        if not agent:
            agent = self._sidechain_roots[own] = self._sidechain_roots.get((record.parent_uuid or "")[:8], own)
        return self.session.id.startswith(subagent_id(agent, ""))


def prompt_key(node: Node) -> tuple[str, str] | None:
    """The same for a prompt and its copies, which keep its time. None for any other record."""
    record = node.record
    is_prompt = record.type == "user" and not record.is_compact_summary and record.row_source != "hook"
    return (str(record.timestamp), text) if is_prompt and record.timestamp and (text := record.text) else None


def _parents_first(lines: list[tuple[Record, int]]) -> Iterator[tuple[Record, int]]:
    """The client sometimes writes a record a moment before its parent."""
    to_come = {record.uuid for record, _ in lines if record.uuid}
    waiting: dict[str | None, list[tuple[Record, int]]] = defaultdict(list)
    for line in lines:
        if line[0].parent_uuid in to_come:
            waiting[line[0].parent_uuid].append(line)
            continue
        ready = [line]
        for record, offset in ready:
            yield record, offset
            to_come.discard(record.uuid or "")
            ready += waiting.pop(record.uuid, ())
    # Only records whose parents form a circle are left.
    yield from (line for children in waiting.values() for line in children)


def _in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: node.position)


def nested_rules(tree: Tree) -> list[Node]:
    """The newest record of each subfolder's CLAUDE.md. The client restores only those above its last five files."""
    nodes = [node for node in tree.branch(tree.leaf) if (a := node.record.attachment) and a.type == "nested_memory"]
    # One that the plugin left out as a repeat has no text.
    nodes.sort(key=lambda node: bool(node.record.rendered))
    return _in_order({node.record.attachment and str(node.record.attachment.path): node for node in nodes}.values())
