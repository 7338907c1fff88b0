"""Replays a thread's rollouts as Codex does on resume, but keeps what its checkpoints replaced."""

from bisect import bisect_left
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from compact.assistants.codex.records import (
    CHECKPOINT,
    ITEM,
    LINE,
    META,
    Base,
    Line,
    Meta,
    Meter,
    Note,
    note_of,
    payload_of,
)
from compact.assistants.codex.rollouts import (
    find_rollout,
    rollout_id_of,
    rollouts_of_thread,
    thread_id_of,
    uncompressed,
)
from compact.assistants.codex.speech import SPEECH, SUMMARY_START
from compact.assistants.codex.truncation import as_sent
from compact.assistants.jsonl import Records, unix_seconds
from compact.history.refs import digest
from compact.history.sessions import Call, Session
from compact.history.steps import Compaction, History, Message, Step
from compact.wire import response_items as responses
from compact.wire.bodies import Item

_MAX_BASES = 200


class Replacement(Struct, frozen=True):
    """A checkpoint. From it on, the context is its items and then the thread's from `position`."""

    position: int
    items: list[Item]
    summary: str = ""
    note: Note | None = None
    at: float = 0


class Thread:
    """With `every_branch`, also the turns that a rollback or a revert has dropped."""

    def __init__(self, session: Session, *, every_branch: bool = False) -> None:
        self.session, self._every_branch = session, every_branch
        self.items: list[Item] = []
        self.replacements: list[Replacement] = []
        """Oldest first, without those that were undone."""
        self.meta = Meta()
        self.world_states: list[bytes] = []
        """The lines that say what the model has been told: the newest snapshot, then its changes."""
        self.turn_context = self.token_count = b""
        self.last_ordinal: int | None = None
        self.size = 0
        self.missing_base = ""
        self._bases = set[str]()
        self._stamps: list[tuple[float, str]] = []
        """For each item, its time and the model in use."""
        self._calls: dict[int, Call] = {}
        """By the number of items written before each."""

        *earlier, self.path = rollouts_of_thread(Path(session.path))
        for path in [*earlier, self.path] if every_branch else [self.path]:
            self._read(path)
        breaks = {*self._calls, *(replacement.position for replacement in self.replacements)}
        self.starts = responses.step_starts(self.items, breaks)

    def history(self) -> History:
        calls = self._calls_by_step()
        steps = responses.steps_of(self.items, self.starts, self._step_ids(calls), SPEECH)
        ends = [*self.starts[1:], len(self.items)]
        history = History(
            self.session,
            self._messages(0, self.starts[0] if self.starts else len(self.items)),
            tuple(self._completed(step, self.starts[i], ends[i], calls.get(i)) for i, step in enumerate(steps)),
        )
        return replace(history, compactions=tuple(self._compaction(r, history) for r in self.replacements))

    def _read(self, path: Path, end_offset: int | None = None) -> None:
        meter, meta = Meter(thread_id_of(path)), None
        with uncompressed(path) as plain:
            lines = Records(plain, LINE)
            # Taken first: whatever is written while we read then stops an append.
            size, ordinal = plain.stat().st_size, None
            for line in lines:
                if end_offset is not None and lines.offset >= end_offset:
                    break
                ordinal = line.ordinal
                if line.type == "session_meta" and meta is None:
                    meta = payload_of(lines.line, META) or Meta()
                    meter.open(meta, line)
                    if meta.history_base and not self.items:
                        self._read_base(meta.history_base, path)
                elif call := meter.call_in(line):
                    self._calls.setdefault(len(self.items), call)
                self._take(line, lines.line, meter.model)
        self.meta, self.size, self.last_ordinal = meta or Meta(), size, ordinal

    def _read_base(self, base: Base, near: Path) -> None:
        self._bases.add(rollout_id_of(near))
        is_loop = base.thread_id in self._bases or len(self._bases) > _MAX_BASES
        if not is_loop and (path := find_rollout(base.thread_id, near)):
            self._read(path, base.end_byte_offset)
        else:
            self.missing_base = base.thread_id

    def _take(self, line: Line, raw: bytes, model: str) -> None:
        match line.type, line.payload.type:
            case (("response_item" | "inter_agent_communication"), _) if item := payload_of(raw, ITEM):
                limit_tokens = line.metadata.fallback_token_limit_override if line.metadata else None
                # Some versions wrote a message between agents as a record of its own. We cannot rebuild its item.
                self.items.append(as_sent(item, limit_tokens) if line.type == "response_item" else {"type": line.type})
                self._stamps.append((unix_seconds(line.timestamp), model))
            case "compacted", _:
                self._take_checkpoint(line, raw)
            case "world_state", _:
                self.world_states = [*([] if line.payload.full else self.world_states), raw]
            case "turn_context", _:
                self.turn_context = raw
            case "event_msg", "token_count" if line.payload.info:
                self.token_count = raw
            case "event_msg", "thread_rolled_back" if not self._every_branch:
                self._roll_back(line.payload.num_turns)

    def _take_checkpoint(self, line: Line, raw: bytes) -> None:
        if not (checkpoint := payload_of(raw, CHECKPOINT)):
            return
        note, items = note_of(checkpoint), checkpoint.replacement_history
        if note and note.undoes:
            self.replacements = [r for r in self.replacements if not (r.note and r.note.cut == note.undoes)]
            return
        if not note:
            # What the model was told went with the history. Codex says it again if it has not done so yet.
            self.world_states, self.turn_context = [], b""
        if items is None:
            items = [
                *(i for i in self.items if responses.is_request(i, SPEECH)),
                responses.block_item(checkpoint.message),
            ]
        summary = checkpoint.message.partition("\n")[2] if note else checkpoint.message
        # Unless the provider encrypted it, Codex's own summary is among the items.
        said = (message.text for item in reversed(items) for message in responses.messages_of(item, SPEECH))
        summary = summary or next((text for text in said if text.startswith(SUMMARY_START)), "")
        self.replacements.append(Replacement(len(self.items), items, summary, note, unix_seconds(line.timestamp)))

    def _roll_back(self, turns: object) -> None:
        requests = [index for index, item in enumerate(self.items) if responses.is_request(item, SPEECH)]
        if requests and isinstance(turns, int) and turns > 0:
            end = requests[-turns:][0]
            del self.items[end:], self._stamps[end:]
            self._calls = {position: call for position, call in self._calls.items() if position <= end}
            self.replacements = [replacement for replacement in self.replacements if replacement.position <= end]

    def _calls_by_step(self) -> dict[int, Call]:
        """A step's call is the first that is reported after its start. Any later one wrote no item."""
        calls = {bisect_left(self.starts, position) - 1: call for position, call in reversed(self._calls.items())}
        return {index: call for index, call in calls.items() if index >= 0}

    def _step_ids(self, calls: dict[int, Call]) -> list[str]:
        ids: dict[str, None] = {}
        for index, start in enumerate(self.starts):
            known = index in calls and calls[index].key not in ids
            ids[calls[index].key if known else f"item-{digest(str(self.items[start]), str(start))}"] = None
        return list(ids)

    def _completed(self, step: Step, start: int, end: int, call: Call | None) -> Step:
        at, model = self._stamps[start]
        answers = SPEECH.answers(step.calls, at)
        step = replace(step, at=at, model=model, after=(*answers, *(self._messages(start, end) if step.after else ())))
        return replace(step, model=call.model, provider=call.provider, usage=call.usage) if call else step

    def _messages(self, start: int, end: int) -> tuple[Message, ...]:
        speech, span = SPEECH.of_subagent(self.meta.parent_id), range(start, end)
        return tuple(said for i in span for said in responses.messages_of(self.items[i], speech, self._stamps[i][0]))

    def _compaction(self, replacement: Replacement, history: History) -> Compaction:
        before_step, note = bisect_left(self.starts, replacement.position), replacement.note
        first_kept = history.positions.get(note.first_kept, before_step) if note else before_step
        return Compaction(before_step, first_kept, replacement.summary, note.cut if note else "", replacement.at)
