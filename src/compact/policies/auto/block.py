"""The block that `auto` writes: the footing, the conversation before it, and then the working set."""

import math

from compact.history.situation import Situation
from compact.policies.auto.account import account
from compact.policies.auto.inventory import inventory
from compact.policies.auto.rereads import rereads
from compact.policies.auto.state import last_calls, open_error, usual_commands
from compact.policies.auto.working_set import LOOK_BACK_STEPS, WorkingSet
from compact.policies.blocks import LAST_RESORT, Passage, dropped_steps, joined, native_summary
from compact.policies.footing import Footing, room_chars
from compact.policies.tails import after_native_summary

_CALLS_CHARS = 800
_ACCOUNT_CHARS = 5_000
_MOST_FOR_THE_ACCOUNT = 0.75


def block(situation: Situation, first_kept: int, footing: Footing, budget_chars: int) -> Passage:
    """`budget_chars` is for all but the footing, the user's words and the assistant's own summary."""
    history = situation.context.history
    first, summary = max(len(history.steps) - LOOK_BACK_STEPS, 0), native_summary(situation)
    stub = dropped_steps(history, 0, first_kept, "are shown here in part")
    if situation.pressure >= LAST_RESORT:
        return joined([footing.task, footing.earlier(), summary, stub], "\n\n")
    shown = joined([footing.task, footing.earlier(), summary]).text
    first_told = max(first, after_native_summary(situation.context))
    account_chars = min(_ACCOUNT_CHARS, _MOST_FOR_THE_ACCOUNT * budget_chars)
    told = account(history, range(first_told, min(footing.start, first_kept)), footing, shown, account_chars)
    state = [last_calls(history, first, first_kept, _CALLS_CHARS), usual_commands(history, first, first_kept)]
    story = joined(
        [footing.task, open_error(history, first_kept), footing.earlier(*told), summary, *state, stub], "\n\n"
    )
    budget_chars -= len(story.text) - len(shown)
    # What was fetched again has its own room, unless the window is full.
    story = joined([story, rereads(situation, first_kept, math.inf if room_chars(situation) is None else 0)], "\n\n")
    return joined([story, inventory(WorkingSet(history, first, first_kept), story.text, budget_chars)], "\n\n")
