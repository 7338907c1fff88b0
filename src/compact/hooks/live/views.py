"""For clients that keep their whole history and let a plugin change each request.

A view says what to send. It is stored beside the ledger, where the plugin can read it even if we can no longer run.
"""

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.cutting.evidence import confirm
from compact.cutting.situations import load_context
from compact.files import replace_file
from compact.history.context import Context
from compact.history.cuts import Cut
from compact.history.pictures import kept_pictures, kind_and_data
from compact.history.providers import binds_thinking
from compact.history.sessions import Session
from compact.history.steps import History
from compact.hooks.entry import Payload
from compact.hooks.live.decision import caught_up, judge, take_back_refused
from compact.hooks.sessions import count_field, text_field
from compact.hooks.watched_changes import stamps, switched_model
from compact.locations import views_dir
from compact.workspace import Workspace

_BEHIND = "its transcript is not the conversation that is about to be sent"


class View(Struct, frozen=True):
    version: int = 1
    cut_id: str = ""
    request: str = ""
    """The first request, which is sent as text once the client's own compaction has dropped its message."""
    blocks: tuple[str, ...] = ()
    first_kept: str = ""
    thinking_dropped_through: str = ""
    """The newest step when the view last changed, for a model whose thinking is bound to all that came before it."""
    images: tuple[tuple[str, str], ...] = ()
    """They follow the blocks. Each is its media type and its bytes in base64."""
    thinking_dropped_before: str = ""
    """`thinking_dropped_through` of the view before this one, which comes back if the provider refuses the cut."""


def before_call(assistant: str, payload: Payload, path: str) -> Payload:
    session_id, watched = text_field(payload, "session_id"), stamps(str(payload.get("cwd") or ""))
    with caught_up(assistant, session_id, path, count_field(payload, "window_tokens")) as (workspace, session):
        context = load_context(workspace, adapter_named(assistant).read(session))
        history, stored = context.history, _stored_view(session)
        view, new_model = stored or View(), switched_model(history, str(payload.get("model") or ""), history.model)
        model = new_model or history.model
        if context.cut and context.cut.id == payload.get("sent_cut_id"):
            _confirm(workspace, history, context.cut)
        is_rewound = view.thinking_dropped_through not in ("", *history.positions)
        has_other_rule = bool(view.cut_id) and binds_thinking(model) != binds_thinking(history.model)
        is_outdated = is_rewound or has_other_rule or view.cut_id != (context.cut.id if context.cut else "")
        if is_outdated or (stored is None and _is_forked_after_cut(workspace, history)):
            view, context = _view_of(history, context.cut, model), _measured_anew(context)
        sent = payload.get("newest_ids", ())
        verdict = judge(workspace, context, lambda cut: "" if cut.newest_id in sent else _BEHIND, new_model=new_model)
        if verdict.cut:
            view = replace(_view_of(history, verdict.cut, model), thinking_dropped_before=view.thinking_dropped_through)
        if view != (stored or View()):
            replace_file(_view_file(session), msgspec.json.encode(view))
    return verdict.answer(view=msgspec.to_builtins(view), stamps=watched)


def call_failed(assistant: str, payload: Payload, path: str) -> Payload:
    with caught_up(assistant, text_field(payload, "session_id"), path, 0) as (workspace, session):
        history = adapter_named(assistant).read(session)
        if not (answer := take_back_refused(workspace, history, payload)):
            return {}
        through = (_stored_view(session) or View()).thinking_dropped_before
        view = _view_of(history, load_context(workspace, history).cut, history.model)
        view = replace(view, thinking_dropped_through=through)
        replace_file(_view_file(session), msgspec.json.encode(view))
    return answer | {"view": msgspec.to_builtins(view)}


def _confirm(workspace: Workspace, history: History, cut: Cut) -> None:
    """The plugin has sent it. For a small cut, the size of the next prompt cannot show that."""
    following = history.positions.get(cut.newest_id, len(history.steps)) + 1
    if following < len(history.steps):
        confirm(workspace, history, cut, following)


def _view_of(history: History, cut: Cut | None, model: str) -> View:
    through = len(history.steps) - 1
    if not binds_thinking(model):
        # A plugin replays only a view that names a step here, so it gets one that the cut drops anyway.
        through = history.positions[cut.first_kept_id] - 1 if cut else -1
    view = View(thinking_dropped_through=history.steps[through].id if through >= 0 else "")
    if cut is None:
        return view
    request = history.first_request.text if history.first_request else ""
    images = tuple(filter(None, map(kind_and_data, kept_pictures(cut, history.opening, history.steps))))
    return replace(view, cut_id=cut.id, request=request, blocks=cut.blocks, first_kept=cut.first_kept_id, images=images)


def _is_forked_after_cut(workspace: Workspace, history: History) -> bool:
    """A fork copies the whole history, but not the cut under which its later steps were made."""
    return not workspace.ledger.cuts.consumed_times().isdisjoint(step.at for step in history.steps)


def _measured_anew(context: Context) -> Context:
    """The last call's usage is that of a smaller view."""
    return replace(context, tokens=max(context.tokens, context.tokens_after(context.blocks, context.first_whole)))


def _stored_view(session: Session) -> View | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(_view_file(session).read_bytes(), type=View)
    return None


def _view_file(session: Session) -> Path:
    return views_dir(session.assistant) / f"{quote(session.id, safe='')}.json"
