"""Pins and pauses for one session or project, with the answers in words. The commands, plugins and screen share it."""

import os
from pathlib import Path
from typing import Any

from compact.cutting import controls, pins
from compact.cutting.controls import Scope, StoredPin, load_controls, project_scope, scopes_of
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.sessions.lookup import newest_in_project
from compact.wording import counted, one_line
from compact.workspace import Workspace

LIMITS = f"Limits: {pins.USER_LIMIT_TOKENS:,} tokens for your pins, {pins.AGENT_LIMIT_TOKENS:,} for the agent's."
_SHOWN_CHARS = 80


class Steering:
    """Without a session it acts on the project that holds `cwd`. It does not keep the workspace."""

    def __init__(self, workspace: Workspace, cwd: str, session: Session | None = None) -> None:
        self._cwd = cwd
        self._scope = Scope(session=session.id) if session else project_scope(cwd)
        self._scopes = scopes_of(session.cwd or cwd, session.id) if session else [self._scope]
        priced = session or newest_in_project(workspace, cwd)
        last = next(reversed(workspace.ledger.sessions.calls(priced)), None) if priced else None
        self._prices = workspace.prices.prices(last.model, last.provider, last.usage.prompt_tokens) if last else None

    def absolute(self, path: str) -> str:
        return str((self._cwd / Path(path).expanduser()).resolve())

    def pin(self, text: str = "", path: str = "", *, by_agent: bool = False) -> str:
        pin = StoredPin(self._scope, text.strip(), path and self.absolute(path), by_agent)
        pins.add_pin(pin, self._scopes)
        whose = ", as the agent's note" * by_agent
        return f"Pinned for {self._scope}{whose}: {self._name(pin)}. From the next cut on it adds {self._cost(pin)}."

    def unpin(self, name: str | None) -> str:
        """None stands for all."""
        chosen = self._pins() if name is None else pins.pins_named(self._pins(), name)
        pins.remove_pins(chosen, self._scopes)
        return f"Unpinned {self._name(chosen[0]) if len(chosen) == 1 else counted(len(chosen), 'pin')}."

    def pin_list(self) -> str:
        lines = [f"{name} ({cost})" for name, cost in self.pin_rows()]
        return "\n".join([*lines, LIMITS]) if lines else f"Nothing is pinned for {self._scope}."

    def pin_rows(self) -> list[tuple[str, str]]:
        """Each pin's number and name, and its scope and cost."""
        return [
            (
                f"{number}. {'by the agent: ' * pin.by_agent}{self._name(pin)}",
                f"{'session' if pin.scope.session else 'project'}; {self._cost(pin)}",
            )
            for number, pin in enumerate(self._pins(), 1)
        ]

    def pause(self) -> str:
        controls.pause(self._scope)
        return f"Cutting is paused for {self._scope}. The assistant still compacts by itself when its window is full."

    def unpause(self) -> str:
        was_paused, refusals = controls.unpause(self._scope)
        if other := load_controls().pause_of(self._scopes):
            raise CompactError(f"Cutting is paused for {other}. Run `compact unpause` there, without --session.")
        said = f"Cutting is on again for {self._scope}." if was_paused else f"Cutting was not paused for {self._scope}."
        models = dict.fromkeys(refusal.model for refusal in refusals)
        return " ".join([said, *(f"Cuts for {model} will be tried again." for model in models)])

    @property
    def is_paused(self) -> bool:
        return load_controls().pause_of(self._scopes) is not None

    def as_json(self) -> dict[str, Any]:
        listed = [
            {
                "text": pin.text or None,
                "file": pin.path or None,
                "session": pin.scope.session or None,
                "by": "agent" if pin.by_agent else "user",
                "tokens": pins.tokens_of(pin),
                "cost_per_call_usd": self._usd(pin),
            }
            for pin in self._pins()
        ]
        scope = {"session": self._scope.session or None, "project": self._scopes[-1].project or None}
        return {**scope, "paused": self.is_paused, "pins": listed}

    def _pins(self) -> list[StoredPin]:
        return pins.pins_for(load_controls(), self._scopes)

    def _usd(self, pin: StoredPin) -> float | None:
        return pins.tokens_of(pin) * self._prices.cache_read / 1e6 if self._prices else None

    def _cost(self, pin: StoredPin) -> str:
        """At the price of a cache read."""
        usd = self._usd(pin)
        return f"{counted(pins.tokens_of(pin), 'token')} a call{'' if usd is None else f', ${usd:.6f}'}"

    def _name(self, pin: StoredPin) -> str:
        text, path = one_line(pin.text), pin.path.removeprefix(self._cwd + os.sep)
        return f"the file {path}" if path else f'"{text[:_SHOWN_CHARS]}{"…" * (len(text) > _SHOWN_CHARS)}"'
