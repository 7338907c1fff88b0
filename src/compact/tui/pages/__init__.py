"""The four pages. Each shows the model, and is imported when it is first opened."""

from textual.containers import Container

from compact.tui.model import Model
from compact.tui.session_order import Identity


class Page(Container):
    def __init__(self, model: Model, name: str) -> None:
        super().__init__(id=name)
        self.model = model

    def enter(self) -> None:
        """It has come to the front, and takes the focus."""
        raise NotImplementedError

    def show(self) -> None:
        """The model has changed while it is in front."""

    async def jump(self, session: Identity, at: float) -> None:
        """To the epoch that a session was in at that time."""
        await self.app.run_action(("app", "jump", (session, at)))
