"""The events of `compact hook claude`."""

from compact.hooks import sessions

EVENTS = {**sessions.EVENTS}
