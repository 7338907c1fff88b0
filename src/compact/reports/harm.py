"""Keeps the harm counts up to date, and sums them: after our cuts, after the assistant's own, and elsewhere."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import asdict

from compact.cutting.harm import count_harm
from compact.errors import CompactError
from compact.history.harm import CALLS_AFTER_A_CUT, Aftermath, Harm, Signs
from compact.history.steps import History
from compact.ledger.accounts import Account
from compact.wording import counted, tokens
from compact.workspace import Workspace, history_of

HARM_TITLE = f"Done again in the {CALLS_AFTER_A_CUT} calls after a cut"
HARM_UNITS = "tokens a call; counts per 100 calls"
HARM_COLUMNS = ("After", "Cuts", "Text", "Dropped", "Recalls", "Bad edits", "Commands", "Requests")
_GROUPS = {"ours": "our cuts", "native": "assistant's own", "elsewhere": "no cut"}
_COMPARED_SESSIONS = 20


def update_harm(workspace: Workspace, history: History) -> None:
    row = workspace.ledger.sessions.row(history.session)
    if row and (harm := count_harm(workspace, history)):
        workspace.ledger.harms.save(history.session, row.session.active_at, harm)


def catch_up_harm(workspace: Workspace) -> None:
    """For every session that we cut and, to compare, the newest that the assistant compacted. None, if we cut none."""
    ledger = workspace.ledger
    if not (cut := ledger.cuts.cut_sessions()):
        return
    rows, counted_at = ledger.sessions.all(), ledger.harms.counted_at()
    compacted = (row for row in rows if row.number not in cut and ledger.sessions.compactions(row.session))
    for row in (*(row for row in rows if row.number in cut), *islice(compacted, _COMPARED_SESSIONS)):
        if counted_at.get(row.number) != row.session.active_at:
            with suppress(CompactError):
                update_harm(workspace, history_of(workspace, row.session))


def compared(accounts: Iterable[Account]) -> dict[str, tuple[int, Signs]]:
    """The number of cuts and the sum of their signs, under "ours", "native" and "elsewhere"."""
    harms = [account.harm for account in accounts if account.harm]
    cuts = [cut for harm in harms for cut in harm.aftermaths]
    ours, natives = [cut.signs for cut in cuts if cut.cut_id], [cut.signs for cut in cuts if not cut.cut_id]
    return {
        "ours": (len(ours), sum(ours, Signs())),
        "native": (len(natives), sum(natives, Signs())),
        "elsewhere": (0, sum((harm.elsewhere for harm in harms), Signs())),
    }


def harm_rows(accounts: Iterable[Account]) -> list[tuple[str, ...]]:
    """Under `HARM_COLUMNS`. None without a cut or a compaction."""
    groups, rows = compared(accounts), []
    for name, (cuts, signs) in groups.items() if any(cuts for cuts, _ in groups.values()) else ():
        if calls := signs.calls:
            texts = (f"{count / calls:,.0f}" for count in (signs.repeated_tokens, signs.refetched_tokens))
            counts = signs.recalls, signs.failed_edits, signs.repeated_commands, signs.restatements
            rows.append((_GROUPS[name], str(cuts or ""), *texts, *(f"{100 * count / calls:.1f}" for count in counts)))
    return rows


def aftermath_of(account: Account, cut_id: str, at: float = 0) -> Aftermath | None:
    """Of one of our cuts; or, without an id, of the assistant's compaction before the call at that time."""
    cuts = (account.harm or Harm()).aftermaths
    return next((cut for cut in cuts if cut.cut_id == cut_id and cut.at > at - 1), None)


def harm_words(cut: Aftermath, usual: Signs) -> str:
    signs = cut.signs
    counts = {
        "recall": signs.recalls,
        "failed edit": signs.failed_edits,
        "repeated command": signs.repeated_commands,
        "repeated instruction": signs.restatements,
    }
    text = f"{tokens(signs.refetched_tokens)} dropped tokens fetched again"
    rates = (f"{each.repeated_tokens / (each.calls or 1):,.0f}" for each in (signs, usual))
    found = ", ".join([text, *(counted(count, name) for name, count in counts.items() if count)])
    return (
        f"in the next {counted(signs.calls, 'call')}: {found}; repeated text {' a call, against '.join(rates)} usually"
    )


def harm_json(cut: Aftermath | None) -> dict[str, Any] | None:
    return asdict(cut.signs) | {"charged_tokens": sum(charge.tokens for charge in cut.charges)} if cut else None
