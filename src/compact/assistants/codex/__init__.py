"""Codex CLI: JSON-lines rollouts under `sessions/` and `archived_sessions/` in its home."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from compact.assistants.base import Adapter, Caller, Cursor, Header, Scan
from compact.assistants.codex import errors, launch, writer
from compact.assistants.codex.locks import is_loaded
from compact.assistants.codex.reader import Thread
from compact.assistants.codex.rollouts import FOLDERS, codex_home
from compact.assistants.codex.scanner import scan_file
from compact.assistants.codex.speech import SPEECH
from compact.assistants.launches import Launch
from compact.history.cuts import Cut
from compact.history.prompts import PromptPart
from compact.history.sessions import Session
from compact.history.steps import History

_SIGNATURE = re.compile(rb'"type"\s*:\s*"(session_meta|response_item)"')
_REQUEST_KIND = re.compile(r'"request_kind": ?"(\w+)"')
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Codex(Adapter):
    name = "codex"
    title = "Codex"
    shell_variable = "CODEX_THREAD_ID"
    speech = SPEECH
    cuts_at_boundaries = True
    programs = ("codex",)
    keeps_response_ids = True

    def roots(self) -> list[Path]:
        return [codex_home() / folder for folder in FOLDERS]

    def is_transcript(self, path: str) -> bool:
        return path.endswith((".jsonl", ".jsonl.zst"))

    def recognises(self, head: bytes) -> bool:
        return bool(_SIGNATURE.search(head)) or head.startswith(_ZSTD_MAGIC)

    def scan(self, path: Path, cursor: Cursor) -> Scan:
        return scan_file(path, cursor)

    def read(self, session: Session, *, every_branch: bool = False) -> History:
        return Thread(session, every_branch=every_branch).history()

    def caller(self, header: Header, id_in: Header) -> Caller | None:
        kind = _REQUEST_KIND.search(header("X-Codex-Turn-Metadata"))
        session = Session(self.name, id_in("Thread-Id"), "", id_in("X-Codex-Parent-Thread-Id"))
        return Caller(session, is_aside=kind is not None and kind[1] != "turn") if session.id else None

    def is_open(self, session: Session) -> bool | None:
        return is_loaded(Path(session.path), session.id)

    def prompt_parts(self, session: Session) -> list[PromptPart]:
        from compact.assistants.codex.prompt_parts import prompt_parts

        return prompt_parts(Path(session.path))

    def upstream(self, program: Sequence[str], arguments: Sequence[str]) -> str:
        return launch.upstream(program, arguments)

    def redirected(self, program: Sequence[str], arguments: Sequence[str], upstream: str, proxy: str) -> Launch:
        return launch.redirected(program, arguments, upstream, proxy)

    def session_of_tool_call(self, meta: Mapping[str, object]) -> str:
        return thread if isinstance(thread := meta.get("threadId"), str) else ""

    def append_cut(self, session: Session, cut: Cut) -> None:
        writer.append_cut(Thread(session), cut)

    def error_since(self, session: Session, cut_id: str) -> str:
        return errors.error_since(Path(session.path), cut_id)

    def append_undo(self, session: Session, cut_id: str) -> None:
        writer.append_undo(Thread(session), cut_id)


ADAPTER = Codex()
