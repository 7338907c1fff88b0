"""compact's context engine. `compact install hermes` wrote it, and `compact uninstall hermes` removes it.

It runs in Hermes's Python and imports nothing of compact. Whenever compact gives no cut, Hermes's own compressor acts.
"""

import json
import math
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from agent.context_compressor import ContextCompressor
from hermes_cli.config import load_config
from hermes_constants import get_hermes_home

Json = dict[str, Any]

QUICK_SECONDS, TOOL_SECONDS = 10, 120
PROTOCOL = 2
THINKING = (
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "anthropic_content_blocks",
    "codex_reasoning_items",
    "codex_message_items",
)
IS_STORED = "_db_persisted"


@dataclass
class Session:
    """Hooks know a session's id, but not the copy of the engine that serves it."""

    is_prompted: bool = False
    has_asked: bool = False
    """Since the last call."""
    answer: Json = field(default_factory=dict)
    steered: dict[str, str] = field(default_factory=dict)
    """Each result to which the user added a message, by its call."""
    model: str = ""
    """Of the last call that was answered."""
    answered: list[Json] = field(default_factory=list)
    """The messages of that call, as they were sent."""
    has_new_cut: bool = False
    is_bypassing: bool = False
    """The provider refused the cut, and Hermes still holds it."""


sessions: defaultdict[str, Session] = defaultdict(Session)


def ask(event: str, seconds: float = QUICK_SECONDS, **payload: Any) -> Json:
    """The answer of `compact hook hermes EVENT`, or an empty one."""
    try:
        program = json.loads(Path(__file__).with_name("program.json").read_bytes())
        payload["cwd"] = str(Path(os.environ.get("TERMINAL_CWD") or ".").absolute())
        payload["transcript_path"] = str(get_hermes_home().absolute() / "state.db")
        done = subprocess.run(
            [*program["COMMAND"], event],
            input=json.dumps({"protocol": PROTOCOL, **payload}).encode(),
            env={**os.environ, **program["ENVIRONMENT"]},
            capture_output=True,
            timeout=seconds,
        )
        return dict(json.loads(done.stdout))
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return {}


class CompactEngine(ContextCompressor):  # type: ignore[misc]
    name = "compact"

    def __init__(self, wait_seconds: float) -> None:
        own = load_config().get("compression") or {}
        super().__init__(
            model="",
            threshold_percent=float(own.get("threshold", 0.5)),
            protect_first_n=int(own.get("protect_first_n", 3)),
            protect_last_n=int(own.get("protect_last_n", 20)),
            summary_target_ratio=float(own.get("target_ratio", 0.2)),
            abort_on_summary_failure=bool(own.get("abort_on_summary_failure")),
            quiet_mode=True,
            # Hermes names the model and its window later. Without one here, it would look the window up.
            config_context_length=200_000,
        )
        self._wait_seconds = wait_seconds

    def on_session_start(self, session_id: str, **details: Any) -> None:
        super().on_session_start(session_id, **details)
        if details.get("boundary_reason") == "compression" and details.get("old_session_id") in sessions:
            sessions[session_id] = sessions.pop(details["old_session_id"])

    def update_from_response(self, usage: Json) -> None:
        super().update_from_response(usage)
        sessions[self._session_id].has_asked = False
        sessions[self._session_id].model = self.model
        sessions[self._session_id].answer.pop("rewrite", None)

    def should_compress(self, prompt_tokens: int | None = None) -> bool:
        """compact is asked at each prompt. Within a turn only from the policy's threshold on, or after a change."""
        session, tokens = sessions[self._session_id], max(prompt_tokens or 0, self.last_prompt_tokens)
        ask_at = session.answer.get("ask_at_tokens")
        is_due = tokens >= min(math.inf if ask_at is None else ask_at, self.threshold_tokens)
        is_due = is_due or session.is_bypassing or session.model not in ("", self.model)
        if session.is_prompted or (is_due and not session.has_asked) or has_changed(session.answer.get("stamps", {})):
            self._ask(session, tokens)
        return bool(session.answer.get("rewrite") or super().should_compress(prompt_tokens))

    def compress(
        self,
        messages: list[Json],
        current_tokens: int | None = None,
        focus_topic: str | None = None,
        force: bool = False,
        memory_context: str = "",
    ) -> list[Json]:
        session = sessions[self._session_id]
        is_decided = session.answer.get("rewrite") or (session.has_asked and super().should_compress(current_tokens))
        if not (is_decided or focus_topic):
            # The provider refused the size of a request, or the user typed /compress.
            self._ask(session, current_tokens or 0, forced=True)
        rewrite = session.answer.pop("rewrite", None)
        if rewrite and (tail := tail_of(messages, rewrite["first_kept"])):
            session.has_new_cut, session.is_bypassing = show(session.answer.get("notice")), False
            front = with_images(rewrite["front"], messages[: -len(tail)], tail)
            return [*(message for message in messages[:1] if message["role"] == "system"), *front, *tail]
        if rewrite and not super().should_compress(current_tokens):
            session.answer = {}
            return messages
        # Its protected head would otherwise keep the blocks of a cut, and with them part of the tail.
        if any("[compact cut " in str(message.get("content")) for message in messages[:3]):
            self.protect_first_n = 0
        session.has_new_cut = session.is_bypassing = False
        return list(super().compress(messages, current_tokens, focus_topic, force, memory_context))

    def _ask(self, session: Session, tokens: int, forced: bool = False) -> None:
        session.is_prompted, session.has_asked = False, True
        session.answer = ask(
            "before-call",
            self._wait_seconds,
            session_id=self._session_id,
            steered=session.steered,
            tokens=tokens,
            limit_tokens=self.threshold_tokens,
            window_tokens=self.context_length,
            forced=forced,
            model=self.model,
            last_model=session.model,
        )


def has_changed(stamps: dict[str, float]) -> bool:
    """Each is a file's time in milliseconds, or 0 for one that did not exist."""
    times = (Path(path).stat().st_mtime_ns / 1e6 if Path(path).exists() else 0 for path in stamps)
    return list(times) != list(stamps.values())


def show(notice: str | None) -> bool:
    if notice:
        print(f"compact: {notice}", file=sys.stderr)
    return bool(notice)


def send(request: Json, next_call: Callable[[Json], Any], session_id: str, model: str, **_: Any) -> Any:
    """If the provider refuses the first request with a cut, Hermes's next try goes as it would have without."""
    session, key = sessions[session_id], "messages" if "messages" in request else "input"
    if session.is_bypassing and session.answered:
        request = request | {key: [*session.answered, *newest_step(request[key])]}
    try:
        response = next_call(request)
    except Exception as error:
        failed = partial(ask, "call-failed", session_id=session_id, model=model, error=str(error))
        answer = failed(status=getattr(error, "status_code", 0)) if session.has_new_cut else {}
        if not answer:
            raise
        session.has_new_cut, session.is_bypassing = False, True
        show(answer["notice"])
        if not session.answered:
            raise
    else:
        session.has_new_cut, session.answered = False, list(request.get(key) or ())
        return response
    # Hermes tries again after an error that it does not know. It would know one that is raised from the provider's.
    raise RuntimeError("compact took its cut back.")


def newest_step(items: list[Json]) -> list[Json]:
    """From the model's last answer on, in any of the providers' formats."""
    by_model = [item.get("role") == "assistant" or item.get("type") in ("function_call", "reasoning") for item in items]
    starts = (index for index in reversed(range(1, len(items))) if by_model[index] and not by_model[index - 1])
    return items[next(starts, 0) :]


def with_images(front: list[Json], dropped: list[Json], tail: list[Json]) -> list[Json]:
    """The newest request's images follow the blocks. Hermes holds them only in memory, so compact cannot send them."""
    newest = next((message["content"] for message in reversed(dropped) if message["role"] == "user"), None)
    blocks = front[-1]["content"] if front else None
    is_cut = isinstance(blocks, str) and "[compact cut " in blocks
    if not (is_cut and isinstance(newest, list)) or any(message["role"] == "user" for message in tail):
        return front
    images = [part for part in newest if "image" in str(part.get("type"))]
    return [*front[:-1], front[-1] | {"content": [{"type": "text", "text": blocks}, *images]}] if images else front


def tail_of(messages: list[Json], first_kept: Json) -> list[Json]:
    """Copies of the messages from that step on, or none if it is not among them."""
    matches = [index for index, message in enumerate(messages) if identity(message) == first_kept["identity"]]
    if len(matches) <= first_kept["repeats"]:
        return []
    kept = messages[matches[-1 - first_kept["repeats"]] :]
    left_out = (IS_STORED,) if first_kept.get("keeps_thinking") else (IS_STORED, *THINKING)
    tail = [{key: value for key, value in message.items() if key not in left_out} for message in kept]
    tail[0]["timestamp"] = first_kept["at"]
    return tail


def identity(message: Json) -> str | None:
    if message.get("role") != "assistant":
        return None
    call_ids = (call.get("id") or "" for call in message.get("tool_calls") or ())
    return " ".join(call_ids) or str(message.get("content") or "").strip()


def before_turn(session_id: str, is_first_turn: bool = False, **_: Any) -> Json | None:
    sessions[session_id].is_prompted = True
    brief = is_first_turn and ask("session-start").get("brief")
    return {"context": brief} if brief else None


def before_request(session_id: str, conversation_history: Sequence[Json] = (), **_: Any) -> None:
    for message in conversation_history:
        if message.get("role") == "tool" and "[OUT-OF-BAND USER MESSAGE" in str(message.get("content")):
            sessions[session_id].steered[message["tool_call_id"]] = str(message["content"])


def after_tool(session_id: str, result: Any, **_: Any) -> str | None:
    is_object = isinstance(result, str) and result.startswith('{"')
    reminder = is_object and sessions[session_id].answer.pop("reminder", "")
    if is_object and re.search(r'"exit_code": [1-9]', result):
        note = ask("command-failed", session_id=session_id, output=result.replace("\\n", "\n")).get("note", "")
        reminder = f"{reminder}\n{note}".strip()
    return f'{{"reminder": {json.dumps(reminder)}, {result[1:]}' if reminder else None


def after_session(session_id: str | None = None, **_: Any) -> None:
    if sessions.pop(session_id or "", None):
        ask("session-end", session_id=session_id)


def use_tool(name: str, arguments: Json, session_id: str | None = None, **_: Any) -> str:
    answer = ask("tool", TOOL_SECONDS, name=name, arguments=arguments, session_id=session_id)
    return str(answer["text"]) if "text" in answer else json.dumps(answer or {"error": "compact did not answer."})


def run_command(context: Any, name: str, words: str) -> str:
    from gateway.session_context import get_session_env

    # The terminal names its session to plugins only from the first prompt on.
    terminal = getattr(getattr(context, "_manager", None), "_cli_ref", None)
    session_id = getattr(terminal, "session_id", "") or get_session_env("HERMES_SESSION_ID")
    answer = ask("command", name=name, words=words, session_id=session_id)
    return str(answer.get("text") or "compact did not answer. Run: compact doctor")


def register(context: Any) -> None:
    settings = ask("settings")
    context.register_context_engine(CompactEngine(settings.get("wait_seconds", QUICK_SECONDS)))
    for tool in settings.get("tools", ()):
        context.register_tool(tool["name"], "compact", tool, partial(use_tool, tool["name"]))
    for command in settings.get("commands", ()):
        handler = partial(run_command, context, command["name"])
        context.register_command(command["name"], handler, command["description"], command["hint"])
    context.register_middleware("llm_execution", send)
    context.register_hook("pre_llm_call", before_turn)
    context.register_hook("pre_api_request", before_request)
    context.register_hook("transform_tool_result", after_tool)
    context.register_hook("on_session_finalize", after_session)
