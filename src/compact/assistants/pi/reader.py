"""Folds the entries of a pi session into steps."""

from pathlib import Path

from msgspec.structs import replace

from compact.assistants.history_builder import HistoryBuilder, provider_named, tool_input
from compact.assistants.jsonl import Records, unix_seconds
from compact.assistants.pi.records import ENTRY, AgentMessage, Block, Entry, messages_of, text_and_images
from compact.history.sessions import Session
from compact.history.steps import Compaction, History, Message, Step, ToolCall, ToolResult


def read_history(session: Session, *, every_branch: bool) -> History:
    entries = list(Records(Path(session.path), ENTRY))
    positions = {entry.id: position for position, entry in enumerate(entries) if entry.id}
    fold, steps_before = HistoryBuilder(), dict[int | None, int]()
    shown = range(len(entries)) if every_branch else _edited(entries, _branch(entries, positions))
    for position in shown:
        entry, steps_before[position] = entries[position], len(fold.steps)
        at = unix_seconds(entry.timestamp)
        if entry.type == "compaction":
            kept = positions.get(entry.first_kept_entry_id or "", entry.first_kept_entry_index)
            first_kept = steps_before.get(kept, len(fold.steps))
            fold.compactions.append(Compaction(len(fold.steps), first_kept, entry.summary or "", at=at))
        elif entry.kind == "cache_warm" and fold.steps:
            fold.steps[-1] = replace(fold.steps[-1], warmed_at=at)
        elif entry.type in ("custom_message", "branch_summary"):
            fold.say(_notice(entry.content or entry.summary, at))
        elif entry.message:
            _take_message(fold, entry.message, at)
    return fold.history(session)


def _branch(entries: list[Entry], positions: dict[str, int]) -> list[int]:
    """From the root to the last entry, where pi resumes. Without a parent to go to, the file's order counts."""
    branch, position = [], len(entries) - 1
    while position >= 0:
        branch.append(position)
        entry = entries[position]
        if entry.id and entry.parent_id is None:
            break
        position = min(positions.get(entry.parent_id or "", position), position - 1)
    return branch[::-1]


def _edited(entries: list[Entry], branch: list[int]) -> list[int]:
    """Changes the branch's entries in place, as its edits say."""
    edits = {entries[at].target_id: entries[at].replacement for at in branch if entries[at].type == "context_edit"}
    for entry in (entries[at] for at in branch if entries[at].id and entries[at].id in edits):
        if replacement := edits[entry.id]:
            (entry.message or entry).content = replacement.content
        else:
            entry.message = entry.content = None
    return branch


def _take_message(fold: HistoryBuilder, message: AgentMessage, at: float) -> None:
    if message.role == "assistant":
        # pi never sends a failed answer again. One that was paid for remains, as an empty step.
        if not message.is_unanswered or message.usage:
            step = _step(message, [] if message.is_unanswered else _blocks(message), at)
            # Some gateways give every answer the same id. The extension also knows a step by its time.
            fold.add(replace(step, id=f"at-{message.timestamp}") if fold.has(step.id) else step)
    elif message.role == "toolResult":
        text, images = text_and_images(message.content)
        spill_path = message.details.get("fullOutputPath") if isinstance(message.details, dict) else ""
        fold.answer(
            message.tool_call_id or "",
            ToolResult(text, bool(message.is_error), len(images), str(spill_path or ""), images),
        )
    elif message.role == "user":
        fold.say(*messages_of(message, at))
    elif message.role != "bashExecution":
        fold.say(_notice(message.content, at))
    elif not message.exclude_from_context:
        fold.say(Message("harness", f"Ran `{message.command}`\n{message.output or ''}", at=at))


def _blocks(message: AgentMessage) -> list[Block]:
    return message.content if isinstance(message.content, list) else [Block("text", message.content)]


def _step(message: AgentMessage, blocks: list[Block], at: float) -> Step:
    calls = (block for block in blocks if block.type == "toolCall")
    return Step(
        message.step_id,
        text_and_images(blocks)[0],
        "\n".join(block.thinking for block in blocks if block.thinking),
        tuple(ToolCall(call.id or "", call.name or "", tool_input(call.arguments)) for call in calls),
        at=at,
        model=message.answering_model,
        provider=provider_named(message.provider),
        usage=message.usage,
    )


def _notice(content: str | list[Block] | None, at: float) -> Message:
    text, images = text_and_images(content)
    return Message("harness", text, len(images), at, images)
