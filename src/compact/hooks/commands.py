"""Answers the commands that a user types in an assistant. The text is for the user, and costs no model call."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from compact.assistants import adapter_named
from compact.cutting.announcement import typed
from compact.cutting.undo import cut_to_undo
from compact.errors import CompactError
from compact.history.sessions import Session
from compact.hooks.command_names import COMMANDS
from compact.hooks.tool_calls import ToolCaller, wiki_hits
from compact.ledger.totals import total_of
from compact.reports.accounts import family_report
from compact.reports.last_cut import last_cut_lines
from compact.sessions.intake import Source, catch_up
from compact.sessions.steering import Steering
from compact.watch import boundary
from compact.wording import STATE_WORDS, WHY_NEGATIVE, counted, dollars, harmless, short_id, tokens
from compact.workspace import Workspace, open_workspace

UNDONE = "Undid the last cut. The next request holds what it dropped, and every turn since."

LEDGER_WAIT_SECONDS = 5
_CUTS_SHOWN = 5
_FOR_PROJECT = re.compile(r"^--project(\s+|$)|\s+--project$")
_AS_FILE = re.compile(r"""(?:--file\s+|@(?=\S+$|["']))(["']?)(.+)\1""")


@dataclass(frozen=True)
class Typed:
    workspace: Workspace
    session: Session
    words: str
    for_project: bool

    @property
    def steering(self) -> Steering:
        return Steering(self.workspace, self.session.cwd, None if self.for_project else self.session)

    def usage(self, name: str) -> str:
        return f"Use: {typed(self.session.assistant, name)} {COMMANDS[name].hint}"


def answer(session: Session, name: str, words: str) -> str:
    """`session` is as the client names it, and may have made no call yet."""
    try:
        if name not in _ANSWERS:
            raise CompactError(f"There is no such command. There are: {', '.join(COMMANDS)}.")
        with open_workspace(LEDGER_WAIT_SECONDS) as workspace:
            if os.path.isfile(session.path):  # noqa: PTH113
                catch_up(workspace, [Source(session.assistant, session.path)])
            if row := workspace.ledger.sessions.row(session):
                session = replace(row.session, path=session.path or row.session.path, cwd=session.cwd)
            elif name in ("undo", "kept"):
                raise CompactError("This session has not been cut.")
            rest, flags = _FOR_PROJECT.subn("", words.strip())
            return harmless(_ANSWERS[name](Typed(workspace, session, rest, bool(flags))))
    except CompactError as error:
        return harmless(str(error))


def _pin(command: Typed) -> str:
    steering, words = command.steering, command.words
    if not words:
        return f"{steering.pin_list()}\n{command.usage('pin')}"
    path = _file_in(command)
    return steering.pin(path=path) if path else steering.pin(words)


def _unpin(command: Typed) -> str:
    steering, words = command.steering, command.words
    if not words:
        return f"{steering.pin_list()}\n{command.usage('unpin')}"
    return steering.unpin(None if words == "--all" else _file_in(command) or words)


def _file_in(command: Typed) -> str:
    """After --file or @, or by its bare name if it exists."""
    if named := _AS_FILE.fullmatch(command.words):
        return command.steering.absolute(named[2])
    path = os.path.join(command.session.cwd, os.path.expanduser(command.words))  # noqa: PTH111, PTH118
    # Unlike Path's, this takes any sentence, however long.
    return command.steering.absolute(path) if os.path.isfile(path) else ""  # noqa: PTH113


def _undo(command: Typed) -> str:
    session, adapter = command.session, adapter_named(command.session.assistant)
    if cut_to_undo(command.workspace, session).route != "proxy" and adapter.cuts_at_boundaries:
        cure = f"quit, run `compact undo {short_id(session.id)}` and resume"
        return f"{adapter.title} holds this context in memory. To get it all back: {cure}."
    boundary.undo(command.workspace, session)
    return UNDONE


def _kept(command: Typed) -> str:
    lines = last_cut_lines(command.workspace, command.session, with_record=command.words == "all")
    more = f"The record that the model reads in their place: {typed(command.session.assistant, 'kept all')}"
    return "\n".join(lines if command.words == "all" else [*lines, more])


def _status(command: Typed) -> str:
    policy = command.workspace.config_for(command.session.cwd).policy + " (paused)" * command.steering.is_paused
    reports = family_report(command.workspace, command.session)
    if not reports or not reports[0].account.epochs:
        return f"Policy {policy}. This session has made no call yet."
    account, totals = reports[0].account, total_of(report.totals for report in reports)
    lines = [
        f"Policy {policy}, epoch {len(account.epochs)}, {tokens(account.context_tokens)} tokens in the last call",
        f"{counted(totals.calls, 'call')} cost {dollars(totals.cost_usd, is_partial=totals.is_partial)} at list prices",
        f"Cuts saved {dollars(totals.cut_saving_usd)}: an estimate, net of rewrites, summaries and our own tools",
        *[f"It is {WHY_NEGATIVE}"] * ((totals.cut_saving_usd or 0) < 0),
        f"The provider's cache saved {dollars(totals.known_cache_saving_usd, is_partial=totals.is_partial)}",
    ]
    for cut in account.cuts[-_CUTS_SHOWN:]:
        sizes = f", {tokens(cut.tokens_before)} to {tokens(cut.tokens_after)}" if cut.tokens_before else ""
        lines.append(f"Cut {cut.id} {STATE_WORDS[cut.state]}{sizes}: {cut.note or cut.reason}")
    return "\n".join([*lines, f"Last decision: {reports[0].decision}"] if reports[0].decision else lines)


def _wiki(command: Typed) -> str:
    return wiki_hits(ToolCaller(command.session.cwd), command.words) if command.words else command.usage("wiki")


def _remember(command: Typed) -> str:
    if not command.words:
        return command.usage("remember")
    session = command.session
    page = ToolCaller(session.cwd).wiki.add(command.words, "rule", assistant=session.assistant, session=session.id)
    return f"New rule, from the next session on: {page.title}\nTo take it back: compact wiki forget {page.id}"


_ANSWERS: dict[str, Callable[[Typed], str]] = {
    "pin": _pin,
    "unpin": _unpin,
    "pins": lambda command: command.steering.pin_list(),
    "pause": lambda command: command.steering.pause(),
    "unpause": lambda command: command.steering.unpause(),
    "undo": _undo,
    "kept": _kept,
    "status": _status,
    "wiki": _wiki,
    "remember": _remember,
}
