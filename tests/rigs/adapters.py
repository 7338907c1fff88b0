"""Uses an adapter as the pipeline does, but with no ledger."""

from pathlib import Path

from msgspec.structs import replace

from compact.assistants.base import Cursor
from compact.history.context import context_of
from compact.history.cuts import Cut, marked_cut_id
from compact.history.situation import Situation
from compact.policies import policy_named


def scans(adapter):
    return [adapter.scan(Path(path), Cursor()) for path in sorted(adapter.find())]


def session_of(adapter, session_id):
    return next(session for scan in scans(adapter) for session in scan.sessions if session.id == session_id)


def totals(*scans):
    """Each key once, as in the ledger: the number of calls, then input, output and cached tokens."""
    calls = sorted((call for scan in scans for call in scan.calls), key=lambda call: call.usage.total_tokens)
    usages = {call.key: call.usage for call in calls}.values()
    fields = ("input_tokens", "output_tokens", "cache_read_tokens")
    return len(usages), *(sum(getattr(usage, name) for usage in usages) for name in fields)


def billed(requests):
    """The same, by a scripted provider's own records."""
    cached = sum(request.cached_tokens for request in requests)
    prompt, output = sum(r.prompt_tokens for r in requests), sum(r.output_tokens for r in requests)
    return len(requests), prompt - cached, output, cached


def scans_while_growing(adapter, path, ends):
    """Writes the file anew, up to each of these offsets and then whole, and scans each time."""
    data, cursor, found = path.read_bytes(), Cursor(), []
    with path.open("wb", buffering=0) as file:
        for end in [*ends, len(data)]:
            file.write(data[file.tell() : end])
            found.append(adapter.scan(path, cursor))
            cursor = found[-1].cursor
    return found


def planned_cut(adapter, session, keep_steps=1):
    policy, context = policy_named("cliff"), context_of(adapter.read(session))
    if marked_cut_id(context.native_summary):
        context = replace(context, native_summary="")
    situation = Situation(context, moment="boundary", forced=True)
    cut = policy.decide(situation, policy.settings_type(keep_steps=keep_steps))
    assert isinstance(cut, Cut), cut
    return cut


def cut_now(adapter, session, keep_steps=1):
    cut = planned_cut(adapter, session, keep_steps)
    adapter.append_cut(session, cut)
    return cut
