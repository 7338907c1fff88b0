"""A summary that the session's own model writes as one more turn, so that the conversation is read from the cache."""

import re

from msgspec.structs import replace

from compact.config import SummariserSettings, names_summariser
from compact.cutting.summarisers import Attempt, Written, summarise_request
from compact.history.cuts import SummaryRequest

_NOTES = re.compile(r"<notes>(.*)</notes>", re.DOTALL)


def may_continue(request: SummaryRequest, settings: SummariserSettings) -> bool:
    """Not if the user chose another summariser or model."""
    return bool(request.follow_up) and not settings.model and not names_summariser()


def notes_in(answer: str) -> str:
    """Nothing if the answer was cut short, or if the model went on with its task instead."""
    found = _NOTES.search(answer)
    return found[1].strip().encode(errors="replace").decode() if found else ""


def written_or_extracted(request: SummaryRequest, answer: str, attempt: Attempt | None) -> Written:
    """A call that gave no notes is still charged."""
    attempts = (attempt,) if attempt else ()
    if attempt and (notes := notes_in(answer)):
        return Written(notes, attempt.model, attempts=attempts)
    return replace(summarise_request(request), attempts=attempts)
