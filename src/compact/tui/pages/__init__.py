"""The four pages. Each shows the model, and is imported when it is first opened."""

from dataclasses import dataclass

from textual.containers import Container
from textual.message import Message

from compact.engine.listing import Identity
from compact.tui.model import Model


class Page(Container):
    @dataclass
    class Jump(Message):
        """To the epoch that a session was in at that time."""

        session: Identity
        at: float

    @dataclass
    class PolicyWanted(Message):
        name: str

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(id=name)
        self.model = model

    def enter(self) -> None:
        """It has come to the front, and takes the focus."""
        raise NotImplementedError

    def show(self) -> None:
        """The model has changed while it is in front."""
