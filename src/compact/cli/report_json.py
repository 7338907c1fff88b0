"""The JSON of `compact report`. Programs rely on these keys."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from compact.ledger import baseline
from compact.ledger.totals import total_of
from compact.reports.accounts import SessionReport, breakdowns
from compact.reports.harm import compared

if TYPE_CHECKING:
    from compact.reports.contents import Contents


def report_json(reports: Sequence[SessionReport], contents: "Contents | None", skipped: dict[str, int]) -> Any:
    totals = total_of(report.totals for report in reports).as_json()
    return {
        "totals": totals | {"sessions": len(reports), "skipped_lines": sum(skipped.values())},
        "baseline": baseline.NAME,
        "harm": {
            **{name: {"cuts": n, **asdict(signs)} for name, (n, signs) in compared(r.account for r in reports).items()},
            "reread_cost_usd": round(sum(report.account.reread_usd for report in reports), 6),
        },
        "sessions": [
            session_json(report) | {"skipped_lines": skipped.get(report.session.path, 0)} for report in reports
        ],
        **{
            f"by_{kind}": [{kind: name, **totals.as_json()} for name, totals in groups.items()]
            for kind, groups in breakdowns(reports).items()
        },
        **({"context": contents} if contents else {}),
    }


def session_json(report: SessionReport) -> dict[str, Any]:
    session, account = report.session, report.account
    return {
        "id": session.id,
        "assistant": session.assistant,
        "parent_id": session.parent_id or None,
        "title": session.title,
        "project": session.cwd,
        "path": session.path or None,
        "model": account.model,
        "active_at": iso_time(session.active_at),
        **report.totals.as_json(),
        "context_tokens": account.context_tokens,
        "cache_ttl_seconds": account.ttl_seconds,
        "epochs": len(account.epochs),
        "cuts": [{"id": cut.id, "policy": cut.policy, "state": cut.state} for cut in account.cuts],
        "decision": report.decision or None,
        "rebuilds": [
            {
                "at": iso_time(rebuild.at),
                "call": rebuild.call + 1,
                "cause": rebuild.cause,
                "tokens": rebuild.tokens,
                "idle_seconds": round(rebuild.idle_seconds),
                "cost_usd": rebuild.cost_usd and round(rebuild.cost_usd, 6),
            }
            for rebuild in account.rebuilds
        ],
    }


def iso_time(at: float) -> str | None:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds") if at > 0 else None
