"""Folds a Hermes session into steps.

A compaction archives every row and writes the new context after them: copies of the first messages, a summary, and
copies of the last. Nothing marks a copy, so each is matched to the step that it repeats, and is seen once.
"""

import re
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from compact.assistants.hermes.rows import (
    Row,
    SessionRows,
    calls_of,
    open_state,
    rows_of,
    split_summary,
    text_and_images,
)
from compact.assistants.hermes.speech import SPEECH, result_of
from compact.assistants.history_builder import HistoryBuilder, provider_named
from compact.errors import CompactError
from compact.history.cuts import marked_cut_id
from compact.history.sessions import Session, known_time
from compact.history.speech import Speech
from compact.history.steps import Compaction, History, Message, Step, ToolCall

_MAX_HEAD_ROWS = 20


@dataclass(frozen=True)
class StoredSession:
    history: History
    opening: list[Row]
    steps: list[list[Row]]
    """The rows of each step, as first written."""
    fronts: list[list[Row]]
    """For each of the history's compactions, the rows that stood before its tail."""


def read_state(session: Session, *, every_branch: bool = False) -> StoredSession:
    with open_state(Path(session.path)) as database:
        sessions = SessionRows(database)
        if session.id not in sessions.rows:
            raise CompactError(f"{session.path} no longer holds the session {session.id}.")
        rows = list(_rows(database, sessions.parts_of(session.id), every_branch))
    reader = _Reader(rows, sessions.rows[session.id], SPEECH.of_subagent(sessions.parent_of(session.id))).read()
    return StoredSession(reader.fold.history(session), reader.originals[0], reader.originals[1:], reader.fronts)


def step_times(database: sqlite3.Connection, session_ids: list[str]) -> list[float]:
    """Of every step ever made. Only a session with a compaction has to be read for that."""
    query = "SELECT timestamp FROM messages WHERE session_id = ? AND role = 'assistant' ORDER BY id"
    first = database.execute("SELECT * FROM messages WHERE session_id = ? ORDER BY id LIMIT 1", session_ids[:1])
    if len(session_ids) == 1 and not dict(first.fetchone() or {}).get("compacted"):
        return [known_time(row[0]) for row in database.execute(query, session_ids)]
    return [step.at for step in _Reader(list(_rows(database, session_ids, True)), {}, SPEECH).read().fold.steps]


def _rows(database: sqlite3.Connection, session_ids: list[str], every_branch: bool) -> Iterator[Row]:
    for session_id in session_ids:
        rows = list(rows_of(database, "SELECT * FROM messages WHERE session_id = ? ORDER BY id", session_id))
        newest = {_lineage(row): row["id"] for row in rows}
        for row in rows:
            # After 0.19, the originals of a compaction's tail are flagged like rows that the user took back.
            row["compacted"] = row.get("compacted") or (row.get("active") == 0 and newest[_lineage(row)] > row["id"])
            is_taken_back = row.get("active") == 0 and not row["compacted"]
            if row["role"] in ("user", "assistant", "tool") and (every_branch or not is_taken_back):
                row["archived"] = bool(row.get("compacted")) or session_id != session_ids[-1]
                yield row


def _lineage(row: Row) -> object:
    """The same for a row and its copies, as far as they keep their id or their time."""
    return row.get("message_uid") or (row["role"], row["timestamp"], row["content"], row["tool_calls"])


def identity(row: Row) -> str:
    """What an assistant's message has in common with its copies."""
    return " ".join(call.id for call in calls_of(row)) or split_summary(text_and_images(row)[0])[0].strip()


class _Reader:
    def __init__(self, rows: list[Row], session: Row, speech: Speech) -> None:
        self.fold, self.originals, self.fronts = HistoryBuilder(), [list[Row]()], list[list[Row]]()
        self._rows, self._session, self._speech = rows, session, speech
        self._identities: list[str] = []
        self._next_copy: int | None = None
        """While copies are being read, the first step that may still be repeated."""
        self._front: list[Row] = []
        self._has_summary = self._awaits_tail = False

    def read(self) -> Self:
        for position in range(len(self._rows)):
            self._take(position)
        return self

    def _take(self, position: int) -> None:
        row = self._rows[position]
        text, images = text_and_images(row)
        if self._starts_new_context(position, text):
            self._next_copy, self._front, self._has_summary = 0, [], False
        if self._next_copy is not None:
            text = self._take_summary(row, text)
            if self._is_copy(position, text):
                self._front.append(row)
                return
        at = row["timestamp"]
        if row["role"] == "assistant":
            self._take_step(row, text)
        elif row["role"] == "user" and row.get("display_kind") not in (None, "", "steer") and not _summary_in(row):
            self.fold.say(Message("harness", text, at=at))
        elif row["role"] == "user":
            self.fold.say(*self._speech.messages([text], images, at))
        else:
            call = ToolCall(
                row["tool_call_id"] or "", row.get("tool_name") or "", {}, result := result_of(text, images)
            )
            self.fold.answer(call.id, result)
            self.fold.say(*self._speech.answers([call], at))
        self.originals[-1].append(row)

    def _take_step(self, row: Row, text: str) -> None:
        self._next_copy, self._awaits_tail = None, False
        self._identities.append(identity(row))
        self.originals.append([])
        thinking = row.get("reasoning") or row.get("reasoning_content") or ""
        model, provider = self._session.get("model") or "", provider_named(self._session.get("billing_provider"))
        self.fold.add(Step(f"row-{row['id']}", text, thinking, calls_of(row), (), row["timestamp"], model, provider))

    def _starts_new_context(self, position: int, text: str) -> bool:
        if not (position and self._rows[position - 1]["archived"]):
            return False
        if _summary_in(self._rows[position]):
            # Unless it belongs to the copies of the first messages that have just begun.
            return self._next_copy is None or self._next_copy == len(self._identities)
        row, first = self._rows[position], self._rows[0]
        if row["role"] != first["role"] or not text.strip().startswith(text_and_images(first)[0].strip()):
            return False
        # Our copies keep their times. Hermes's own may not, but a summary follows them closely.
        if row["timestamp"] == first["timestamp"] and row["content"] == first["content"]:
            return True
        head = list(takewhile(lambda ahead: not _summary_in(ahead), islice(self._from(position), _MAX_HEAD_ROWS)))
        end = next(self._from(position + len(head)), row)
        copied = [identity(ahead) for ahead in head if ahead["role"] == "assistant"]
        is_native = bool(split_summary(_summary_in(end))[1])
        return is_native and all(step in self._identities for step in copied)

    def _take_summary(self, row: Row, text: str) -> str:
        """What remains of the text without the summary."""
        if not (summary := _summary_in(row)):
            return text
        compactions, cut_id, count = self.fold.compactions, marked_cut_id(summary), len(self._identities)
        # A summary that comes again is in force again: the cuts after it were undone.
        known = next((i for i, c in enumerate(compactions) if (c.cut_id or c.summary) == (cut_id or summary)), None)
        if known is None:
            compactions.append(Compaction(count, count, summary, cut_id, row["timestamp"]))
            self.fronts.append([*self._front, row])
        else:
            del compactions[known + 1 :], self.fronts[known + 1 :]
        self._has_summary, self._awaits_tail = True, known is None
        return "" if cut_id else split_summary(text)[0]

    def _is_copy(self, position: int, text: str) -> bool:
        row = self._rows[position]
        if row["role"] == "assistant" and (text or row.get("tool_calls") or not _summary_in(row)):
            return self._is_copied_step(position)
        # After the newest step, a row may have reached the database only now.
        if self._next_copy == len(self._identities) and self._is_new_after_step(row, text):
            return False
        if self._awaits_tail and not _summary_in(row):
            self.fronts[-1].append(row)
        return True

    def _is_new_after_step(self, row: Row, text: str) -> bool:
        if row["role"] == "tool":
            return all(earlier["tool_call_id"] != row["tool_call_id"] for earlier in self.originals[-1])
        # Hermes joins user messages that follow each other.
        said = (text_and_images(earlier)[0].strip() for earlier in self.originals[-1] if earlier["role"] == "user")
        return text.strip() not in "\n\n".join(said)

    def _is_copied_step(self, position: int) -> bool:
        step = self._repeated_step(position)
        if step is None:
            return False
        if self._awaits_tail:
            self.fold.compactions[-1] = replace(self.fold.compactions[-1], first_kept=step)
            self._awaits_tail = False
            if self.fronts[-1][-1] is self._rows[position]:
                self.fronts[-1][-1] = {"role": "user", "content": self.fold.compactions[-1].summary}
        self._next_copy = step + 1
        if self._next_copy == len(self._identities) and not self._has_summary:
            del self.fold.compactions[:], self.fronts[:]
        return True

    def _repeated_step(self, position: int) -> int | None:
        """Of several steps that say the same, the one with its time, or else whose successors are repeated too."""
        known, start = self._identities, self._next_copy or 0
        wanted = identity(self._rows[position])
        if start and known[start : start + 1] == [wanted] and not self._awaits_tail:
            return start

        def agreement(step: int) -> tuple[bool, int, int]:
            ahead = (identity(row) for row in self._from(position) if row["role"] == "assistant")
            pairs = takewhile(lambda pair: pair[0] == pair[1], zip(known[step:], ahead, strict=False))
            has_its_time = self.fold.steps[step].at == self._rows[position]["timestamp"]
            return has_its_time, sum(1 for _ in pairs), step if self._has_summary else -step

        return max((step for step in range(start, len(known)) if known[step] == wanted), key=agreement, default=None)

    def _from(self, position: int) -> Iterator[Row]:
        return islice(self._rows, position, None)


def _summary_in(row: Row) -> str:
    """Hermes's own, or the blocks of a cut."""
    text = "" if row["role"] == "tool" else text_and_images(row)[0]
    # Hermes stores this in place of each image that follows the blocks.
    text = re.sub(r"(?<=\])(?:\n\[screenshot\])+\Z", "", text)
    return split_summary(text)[1] or (text if row["role"] == "user" and marked_cut_id(text) else "")
