"""The events of `compact hook pi`."""

from compact.hooks.live.events import view_events
from compact.hooks.sessions import text_field

EVENTS = view_events(lambda payload: text_field(payload, "transcript_path"))
