"""Keys take effect one by one, in the order typed, however fast they come."""

import string
from typing import NamedTuple, TypeVar

from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.app import App
from textual.widgets import Input

T = TypeVar("T")

_NAMES = {"/": "slash", "?": "question_mark", " ": "space", "\r": "enter"}
_WORD_MOVES = "bf"
"""After an escape, these are how macOS terminals send option with an arrow."""


class _Key(NamedTuple):
    value: str


class InOrderApp(App[T]):
    """Textual hands every waiting key to the focused widget before the first of them has moved the focus.

    Here a key's action is over before the next key is looked at. So an action moves the focus with `set_focus`,
    awaits the dialog that it opens, and posts no message that a later key depends on.
    """

    def on_load(self) -> None:
        # Escape and a key right after it look like that key with alt, and tmux and ssh join even slow ones.
        for character in {*string.ascii_lowercase, *string.digits, *_NAMES} - {*_WORD_MOVES}:
            keys = _Key("escape"), _Key(_NAMES.get(character, character))
            ANSI_SEQUENCES_KEYS[f"\x1b{character}"] = keys  # type: ignore[index]

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key) or event.is_forwarded:
            return await super().on_event(event)
        self.app_focus = True
        if isinstance(box := self.focused, Input) and event.is_printable:
            box.replace(event.character or "", *box.selection)
        elif not await self._check_bindings(event.key, priority=True):
            await self._check_bindings(event.key)
        return None
