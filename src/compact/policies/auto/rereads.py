"""What the agent fetched again after an earlier cut. It has shown that it needs this, so the next cut keeps it."""

from compact.history.accesses import Read, accesses
from compact.history.situation import Situation
from compact.policies.blocks import Passage, joined, labelled
from compact.policies.outline import signature

_MOST_CHARS = 48_000
_SIGNATURE_CHARS = 150


def rereads(situation: Situation, first_kept: int, max_chars: float) -> Passage:
    """The newest that fit. A file that was changed since is left to the working set, which has it as it now is."""
    history, wanted = situation.context.history, set(situation.rereads.call_ids)
    room, kept = min(max_chars, _MOST_CHARS), list[Passage]()
    changed, shown = set[str](), set[str]()
    for index in reversed(range(len(history.steps) if wanted else 0)):
        for call in reversed(history.steps[index].calls):
            touched = list(accesses(call, history.session.cwd))
            changed.update(access.path for access in touched if not isinstance(access, Read))
            name = signature(call, _SIGNATURE_CHARS)
            is_current = name not in shown and changed.isdisjoint(access.path for access in touched)
            if call.id in wanted and call.result and is_current and len(call.result.text) <= room:
                shown.add(name)
                if index < first_kept:
                    kept.append(labelled(f"{name}, in step {history.number_of(index)}", call.result.text))
                    room -= len(call.result.text)
    return (
        joined([Passage("# Fetched again after an earlier cut, and so kept"), *reversed(kept)]) if kept else Passage("")
    )
