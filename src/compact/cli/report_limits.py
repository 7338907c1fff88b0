"""The subscription limits in `compact report`."""

import time
from collections.abc import Sequence
from typing import Any

from compact.assistants import adapter_named
from compact.cli.output import print_table, say
from compact.cli.report_json import iso_time
from compact.reports.accounts import SessionReport
from compact.reports.limits import LimitReport, worth_of_cuts
from compact.wording import duration, moment


def limits_json(limits: Sequence[LimitReport], reports: Sequence[SessionReport]) -> list[dict[str, Any]]:
    now = time.time()
    return [
        {
            "assistant": limit.assistant,
            "name": limit.name,
            "plan": limit.plan or None,
            "period_seconds": limit.period_seconds,
            "used_percent": limit.used_percent,
            "reported_at": iso_time(limit.at),
            "resets_at": iso_time(limit.resets_at),
            "has_reset": limit.resets_at <= now,
            "runs_out_at": iso_time(limit.runs_out_at(now) or 0),
            "is_nearly_spent": limit.is_nearly_spent(now),
            "fit": each.fit,
            "estimated_cut_saving_percent": each.saved_percent(reports),
        }
        for each in limits
        for limit in [each.limit]
    ]


def print_limits(limits: Sequence[LimitReport], reports: Sequence[SessionReport]) -> None:
    if not limits:
        return
    now = time.time()
    say("\nPlan limits", bold=True)
    rows = [
        (
            f"{adapter_named(limit.assistant).title}, {limit.name}",
            f"{limit.used_percent:.0f}%",
            f"{duration(now - limit.at)} ago",
            moment(limit.resets_at) if now < limit.resets_at else "has reset",
            _running_out(each, now),
        )
        for each in limits
        for limit in [each.limit]
    ]
    print_table(("<Limit", "Used", "Reported", "Resets", "Runs out at this pace"), rows)
    for sentence in worth_of_cuts(limits, reports):
        say(sentence)
    if any(each.limit.is_nearly_spent(now) for each in limits):
        say("A limit is nearly spent. To go on in another assistant: compact handoff here --to ASSISTANT")


def _running_out(report: LimitReport, now: float) -> str:
    at = report.limit.runs_out_at(now)
    return "–" if at is None else moment(at) if at > now else "spent"
