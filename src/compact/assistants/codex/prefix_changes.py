"""What changed in the prefix between two calls. A rollout records all that Codex adds to a request."""

from msgspec import Struct

from compact.assistants.codex.records import Line
from compact.history.refs import digest
from compact.history.sessions import PrefixChange
from compact.history.usage import Usage


class Changes(Struct, array_like=True):
    settings: str = ""
    last_tokens: int = 0
    """The last call's prompt and answer."""
    has_reasoned: bool = False
    """Since the user's last message."""
    has_new_settings: bool = False
    may_drop_reasoning: bool = False
    is_same_turn: bool = False

    def take(self, line: Line) -> None:
        head = line.payload
        if line.type == "turn_context":
            settings = digest(str((head.effort, head.approval_policy, head.sandbox_policy, head.personality)))
            self.has_new_settings |= self.settings not in ("", settings)
            self.settings = settings
        elif line.type == "response_item" and head.role == "user":
            self.may_drop_reasoning |= self.has_reasoned
            self.has_reasoned = False
        self.has_reasoned |= head.type == "reasoning"
        if line.type in ("session_meta", "compacted") or head.type in _BREAKS or head.role in ("user", "developer"):
            self.is_same_turn = False

    def before(self, usage: Usage) -> PrefixChange:
        """For the call that has just ended."""
        # The provider leaves earlier turns' reasoning out, and the prompt then falls short of what was there.
        has_lost = usage.prompt_tokens < self.last_tokens
        change: PrefixChange = ""
        if self.has_new_settings:
            change = "settings changed"
        elif self.may_drop_reasoning and has_lost:
            change = "reasoning dropped"
        elif self.is_same_turn and not has_lost:
            change = "none"
        self.last_tokens, self.is_same_turn = usage.total_tokens, True
        self.has_new_settings = self.may_drop_reasoning = False
        return change


_BREAKS = ("task_started", "thread_rolled_back", "thread_settings_applied", "tool_search_output", "additional_tools")
