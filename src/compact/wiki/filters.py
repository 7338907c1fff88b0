"""Filters that are typed into a query, where there are no options: `since:2w until:2026-03 by:codex file:src/db`."""

import re
from datetime import datetime

from compact.errors import CompactError
from compact.history.typed_times import moment_named
from compact.wiki.findings import SEARCH_LABELS, Filter, iso_date

_FILTER = re.compile(r"(?<!\S)(since|until|by|assistant|file|label):(?!//)(\S+)")


def parted(query: str, label: str = "") -> tuple[str, Filter]:
    """The words to search for, and the filter."""
    given = {"assistant" if name == "by" else name: value for name, value in _FILTER.findall(query)}
    given = {"label": label} | {name: value.lower() for name, value in given.items()}
    if given["label"] not in ("", *SEARCH_LABELS):
        raise CompactError(f"There is no label {given['label']!r}. There are: {', '.join(SEARCH_LABELS)}.")
    try:
        dates = {name: date_named(given[name]) for name in ("since", "until") if name in given}
    except ValueError as error:
        raise CompactError(f"For a date, {error}") from error
    return _FILTER.sub("", query).lstrip(), Filter(**given | dates)


def date_named(text: str) -> str:
    """Raises `ValueError` with what to type instead."""
    moment = moment_named(text, datetime.now())
    return iso_date(moment.replace(year=min(moment.year, 9_000)).timestamp() if moment.year > 1970 else 0)
