"""Folds a session's records into steps. What a compaction copied is seen once, where it was first written."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from compact.assistants.claude.records import ApiMessage, Block, Record
from compact.assistants.claude.speech import SPEECH, is_command, messages_of, texts_and_images
from compact.assistants.claude.tree import Node, Tree
from compact.assistants.jsonl import unix_seconds
from compact.history.cuts import BLOCK_OPENING, marked_cut_id, requests_in
from compact.history.steps import CommandText, Compaction, History, Message, Step, ToolCall, ToolResult
from compact.history.usage import Usage

_SPILL = re.compile(r"<persisted-output>\s*+[^\n]*?saved to: ([^\n]+)")


@dataclass
class Draft:
    """A step, or the opening, with the records that it was made from."""

    id: str = ""
    index: int = -1
    nodes: list[Node] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: dict[str, ToolCall] = field(default_factory=dict)
    after: list[Message] = field(default_factory=list)
    model: str = ""
    usage: Usage | None = None
    joined: bool = False

    def step(self) -> Step:
        return Step(
            self.id,
            "\n".join(self.texts),
            "\n".join(self.thoughts),
            tuple(self.calls.values()),
            tuple(self.after),
            unix_seconds(self.nodes[0].record.timestamp),
            self.model,
            usage=self.usage,
            joined=self.joined,
        )


@dataclass(frozen=True)
class FoldedTree:
    history: History
    request_nodes: list[Node]
    """The record of the first request; none if the transcript starts without one."""
    drafts: list[Draft]
    originals: list[Node]
    """The branch without summaries and copies."""
    boundaries: list[Node]
    """One for each of the history's compactions."""


def read_history(tree: Tree, *, every_branch: bool = False) -> FoldedTree:
    fold = _Fold(tree)
    for node in tree.nodes if every_branch else tree.without_rewound(tree.branch(tree.leaf)):
        for taken in (node, *tree.queued.get(node, ())):
            fold.take(taken)
    steps = tuple(draft.step() for draft in fold.drafts)
    history = History(tree.session, tuple(fold.opening.after), steps, tuple(fold.compactions))
    return FoldedTree(history, fold.request_nodes, fold.drafts, fold.originals, fold.boundaries)


class _Fold:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.opening = Draft()
        self.drafts: list[Draft] = []
        self.compactions: list[Compaction] = []
        self.boundaries: list[Node] = []
        self.request_nodes: list[Node] = []
        self.originals: list[Node] = []
        self._by_id: dict[str, Draft] = {}
        self._by_tool_use: dict[str, Draft] = {}
        self._said: dict[Message, int] = {}
        self._inherited: list[tuple[Node, Block]] = []
        self._forked_segment = 0
        """A fork begins at its parent's last boundary, so the copies that follow that are all it has."""

    def take(self, node: Node) -> None:
        record = node.record
        if record.is_boundary:
            self._take_boundary(node)
        elif record.compact_cli and record.compact_cli.undoes and node.segment != self._forked_segment:
            return
        elif record.is_compact_summary or (record.row_source == "hook" and self._is_just_compacted):
            self._take_summary(node)
        elif record.call_id:
            self._take_response(node)
        elif record.type in ("user", "attachment"):
            self._take_input(node)
        elif not record.compact_cli:
            self._keep(node, self._newest)

    @property
    def _newest(self) -> Draft:
        return self.drafts[-1] if self.drafts else self.opening

    @property
    def _is_just_compacted(self) -> bool:
        return bool(self.compactions) and self.compactions[-1].before_step == len(self.drafts)

    def _keep(self, node: Node, draft: Draft) -> None:
        draft.nodes.append(node)
        self.originals.append(node)

    def _take_boundary(self, node: Node) -> None:
        ours = node.record.compact_cli
        if node.parent is None:
            self._forked_segment = node.segment
        elif ours and ours.undoes:
            if self.compactions and self.compactions[-1].cut_id == ours.undoes:
                del self.compactions[-1], self.boundaries[-1]
            return
        kept = (self._by_id.get(preserved.record.call_id) for preserved in self.tree.preserved_by(node))
        first_kept = min((draft.index for draft in kept if draft), default=len(self.drafts))
        at = unix_seconds(node.record.timestamp)
        self.compactions.append(Compaction(len(self.drafts), first_kept, cut_id=ours.cut if ours else "", at=at))
        self.boundaries.append(node)

    def _take_summary(self, node: Node) -> None:
        if not self._is_just_compacted:
            # Old clients write a summary with no boundary before it.
            self._take_boundary(node)
        last, text = self.compactions[-1], node.record.text
        if node.record.type == "user" and text:
            summary = f"{last.summary}\n{text}" if last.summary else text
            self.compactions[-1] = replace(last, summary=summary, cut_id=marked_cut_id(text) or last.cut_id)
            if not self.drafts:
                self._inherited += [(node, block) for block in node.record.blocks]
                if marked_cut_id(text):
                    self._take_inherited_cut()

    def _take_inherited_cut(self) -> None:
        """In a fork of a session that we cut, the user's earlier words stand only in that cut."""
        parts, self._inherited = self._inherited, []
        start = max(
            (i for i, (_, block) in enumerate(parts) if (block.text or "").startswith(BLOCK_OPENING)), default=0
        )
        at = unix_seconds(parts[0][0].record.timestamp)
        if start and not self.request_nodes:
            self.request_nodes.append(parts[0][0])
            request = Record(message=ApiMessage(content=[block for _, block in parts[:start]]))
            self.opening.after += messages_of(request, at)
        for text in (block.text for _, block in parts[start:] if block.text):
            self.opening.after += [Message("user", words, at=at) for words in requests_in(text)]
            self.opening.after.append(Message("harness", text, at=at))

    def _take_response(self, node: Node) -> None:
        record = node.record
        draft = self._by_id.get(record.call_id)
        if draft is None:
            draft = self._by_id[record.call_id] = Draft(record.call_id, len(self.drafts))
            self.drafts.append(draft)
        elif draft.nodes[0].segment != node.segment:
            if self.compactions:
                last = self.compactions[-1]
                self.compactions[-1] = replace(last, first_kept=min(last.first_kept, draft.index))
            return
        self._join_since(draft)
        self._keep(node, draft)
        if isinstance(message := record.message, ApiMessage):
            draft.model = message.model or draft.model
            usage = message.usage.usage() if message.usage else Usage()
            if usage.total_tokens > (draft.usage.total_tokens if draft.usage else 0):
                draft.usage = usage
        for block in record.blocks:
            if block.text:
                draft.texts.append(block.text)
            elif block.thinking:
                draft.thoughts.append(block.thinking)
            elif block.type == "tool_use":
                arguments = block.input if isinstance(block.input, dict) else {"input": block.input}
                draft.calls[block.id] = ToolCall(block.id, block.name, arguments)
                self._by_tool_use[block.id] = draft

    def _take_input(self, node: Node) -> None:
        record = node.record
        at = unix_seconds(record.timestamp)
        results = [block for block in record.blocks if block.type == "tool_result"]
        messages = messages_of(record, at)
        if self._is_copy(node, results, messages):
            return
        for block in results:
            self._take_result(block, record, at)
        if not self.drafts and not self.request_nodes and any(m.origin != "harness" for m in messages):
            self.request_nodes.append(node)
        self._said.update(dict.fromkeys(messages, node.segment))
        if record.is_meta and node.parent and is_command(node.parent.record):
            messages = [CommandText("harness", message.text, at=at) for message in messages]
        self._newest.after.extend(messages)
        self._keep(node, self._newest)

    def _is_copy(self, node: Node, results: list[Block], messages: list[Message]) -> bool:
        """A plugin's compaction copies records under new uuids, with their old times."""
        if not node.segment:
            return False
        if not node.record.compact_cli and self.boundaries and self.boundaries[-1].record.compact_cli:
            # We mark each copy of ours, so words that the user merely repeats are never taken for one.
            return False
        if results:
            callers = (self._by_tool_use.get(block.tool_use_id) for block in results)
            return all(d and d.calls[block.tool_use_id].result for d, block in zip(callers, results, strict=True))
        if messages:
            return all(self._said.get(message, node.segment) < node.segment for message in messages)
        return bool(node.record.compact_cli)

    def _take_result(self, block: Block, record: Record, at: float) -> None:
        draft = self._by_tool_use.get(block.tool_use_id)
        if draft is None:
            return
        texts, images = texts_and_images(block.content)
        text = "\n".join(texts)
        spill = _SPILL.match(text)
        result = ToolResult(text, bool(block.is_error), len(images), spill[1].strip() if spill else "", images)
        call = draft.calls[block.tool_use_id] = replace(draft.calls[block.tool_use_id], result=result)
        self._join_since(draft)
        self._newest.after += SPEECH.answers([call], at)

    def _join_since(self, draft: Draft) -> None:
        """A part of this step came after later steps began, so no cut may fall between them."""
        for later in self.drafts[draft.index + 1 :]:
            later.joined = True
