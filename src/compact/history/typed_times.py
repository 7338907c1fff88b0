"""Reads the moment that `--since` names."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

EXAMPLES = "24h, 7d, 2w, today, monday, 2026-03-31 or '2026-03-31 14:00'"

_UNITS = {
    "min|minute": timedelta(minutes=1),
    "h|hr|hour": timedelta(hours=1),
    "d|day": timedelta(days=1),
    "w|wk|week": timedelta(weeks=1),
    "mo|month": timedelta(days=30),
    "y|yr|year": timedelta(days=365),
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DATES = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")


def moment_named(typed: str, now: datetime) -> datetime:
    """In local time, unless it names a zone. Raises `ValueError` with what to type instead."""
    text = " ".join(typed.lower().split())
    if amount := re.fullmatch(r"(\d+) ?m", text):
        raise ValueError(f"{text} could be minutes or months. Give {amount[1]}min or {amount[1]}mo.")
    if re.fullmatch(r"\d\d?[-/.]\d\d?([-/.]\d+)?", text):
        raise ValueError(f"in {text} the day or the month could come first. Give the year first, as in 2026-03-31.")
    for reading in (_span_ago, _named_day, _clock_time, _iso_moment, _written_date):
        with suppress(ValueError, OverflowError):
            if moment := reading(text, now):
                return moment
    raise ValueError(f"give a span or a day, such as {EXAMPLES}.")


def _span_ago(text: str, now: datetime) -> datetime | None:
    for names, unit in _UNITS.items():
        if span := re.fullmatch(rf"(?:last |past |an? |-)?(\d+(?:\.\d+)?)?[ .]?(?:{names})s?(?:[ .]ago)?", text):
            return now.astimezone() - float(span[1] or 1) * unit
    return None


def _named_day(text: str, now: datetime) -> datetime | None:
    days_ago = {"today": 0, "yesterday": 1}
    for number, name in enumerate(_WEEKDAYS):
        days = (now.weekday() - number) % 7
        days_ago |= {name: days, name[:3]: days, f"last {name}": days or 7}
    return datetime.combine(now.date() - timedelta(days_ago[text]), time()) if text in days_ago else None


def _clock_time(text: str, now: datetime) -> datetime:
    moment = datetime.combine(now.date(), datetime.strptime(text, "%H:%M").time())
    return moment - timedelta(days=moment > now)


def _iso_moment(text: str, now: datetime) -> datetime:
    return datetime.fromisoformat(text.upper())


def _written_date(text: str, now: datetime) -> datetime | None:
    """Without a year, the latest such day."""
    words = " ".join(re.findall(r"[^-/., 年月日]+", text))
    for year in ("", now.year, now.year - 1):
        for form in _DATES:
            with suppress(ValueError):
                day = datetime.strptime(f"{words} {year}".strip(), form)
                if not year or day <= now:
                    return day
    return None
