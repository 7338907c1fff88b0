"""Keys and clicks take effect one by one, in order, however fast they come."""

import string
from typing import NamedTuple, TypeVar

from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.app import App, ScreenStackError
from textual.errors import NoWidget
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
        if isinstance(event, events.Key) and not event.is_forwarded:
            await self._take_key(event)
        elif not (isinstance(event, events.MouseEvent) and self._is_on_removed_text(event)):
            await super().on_event(event)

    async def _take_key(self, key: events.Key) -> None:
        self.app_focus = True
        if isinstance(box := self.focused, Input) and key.is_printable:
            box.replace(key.character or "", *box.selection)
        elif not await self._check_bindings(key.key, priority=True):
            await self._check_bindings(key.key)

    def _is_on_removed_text(self, event: events.MouseEvent) -> bool:
        """It stays in the layout until the next frame, and Textual crashes on selecting it."""
        try:
            return not self.get_widget_at(event.screen_x, event.screen_y)[0].is_attached
        except (NoWidget, ScreenStackError):
            return False
