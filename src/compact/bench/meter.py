"""A trial's bill and cuts, from its own ledger.

compact finds its state through the environment, so the ledger is read by a process that has the trial's.
"""

import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from compact.bench.processes import Process
from compact.bench.trials import CutCounts, TrialBill
from compact.config import leaves_summaries_to
from compact.errors import CompactError
from compact.history.sessions import PROXIED, Call
from compact.history.usage import Prices, Usage, usage_sum
from compact.sessions.intake import catch_up, find_sources
from compact.workspace import Workspace, open_workspace

_ANSWER_SECONDS = 120

ClientTotals = dict[str, Usage]
"""By model, as the assistant itself counts."""


class Measurement(Struct, frozen=True):
    bill: TrialBill = TrialBill()
    cuts: CutCounts = CutCounts()
    blocked_seconds: float = 0
    is_summarising: bool = False
    background: tuple[tuple[float, float], ...] = ()
    """When each summary that held up no call began and ended."""
    context_tokens: int = 0
    """Of the main conversation, after its newest call."""


class Meter:
    def __init__(self, assistant: str, since: float, folder: Path, environment: Mapping[str, str]) -> None:
        """Calls from before `since` belong to a shared start."""
        self._process = Process([sys.executable, "-P", "-m", __name__, assistant, str(since)], folder, environment)
        self._is_owed_answer = False

    def read(self, totals: ClientTotals) -> Measurement:
        if self._is_owed_answer:  # Ctrl-C came in the middle of the last reading.
            self._process.line(5)
        self._is_owed_answer = True
        self._process.send(f"{msgspec.json.encode(totals).decode()}\n")
        answer = self._process.line(_ANSWER_SECONDS)
        self._is_owed_answer = False
        if answer is None:
            raise CompactError(f"The trial's ledger cannot be read, so the cap cannot be kept. {self._process.errors}")
        return msgspec.json.decode(answer, type=Measurement)

    def close(self) -> None:
        self._process.kill()


def measure(workspace: Workspace, assistant: str, totals: ClientTotals, since: float) -> Measurement:
    ledger = workspace.ledger
    sessions = [row.session for row in ledger.sessions.all()]
    calls = [call for session in sessions for call in ledger.sessions.calls(session) if not 0 < call.at < since]
    main = {session.id for session in sessions if not session.parent_id}
    newest = max((c for c in calls if c.session_id in main and not c.aside), key=lambda call: call.at, default=None)
    summaries = [call for session in sessions for call in ledger.sessions.summariser_calls(session)]
    records = [record for session in sessions for record in ledger.cuts.of(session)]
    is_client_summarising = leaves_summaries_to(assistant, workspace.config.summariser)
    unlogged = _unlogged(workspace, totals, [*calls, *summaries] if is_client_summarising else calls)
    every = [*calls, *summaries, *unlogged]
    usage = usage_sum(call.usage for call in every)
    bill = TrialBill(
        priced_usd=_cost_usd(workspace, [*calls, *summaries]) + _cost_usd(workspace, unlogged, is_sum=True),
        summaries_usd=_cost_usd(workspace, summaries),
        unlogged_usd=_cost_usd(workspace, unlogged, is_sum=True),
        unpriced_models=tuple(sorted({c.model for c in every if c.usage.total_tokens and not _prices(workspace, c)})),
        has_unmeasured_calls=any(not call.usage.total_tokens for call in every)
        or any(record.state == "abandoned" and "ready" not in record.reached for record in records),
        calls=len(calls) + len(summaries),
        prompt_tokens=usage.prompt_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        output_tokens=usage.output_tokens,
    )
    cuts = CutCounts(
        started=len(records),
        applied=sum("applied" in record.reached for record in records),
        consumed=sum(record.was_consumed for record in records),
        native=sum(not 0 < own.at < since for session in sessions for own in ledger.sessions.compactions(session)),
    )
    blocked_seconds = sum(record.blocked_seconds for record in records)
    spans = (
        (r.reached["started"], r.reached.get("ready") or r.reached.get(r.state, 0))
        for r in records
        if not r.blocked_seconds
    )
    background = tuple((began, ended) for began, ended in spans if ended > began)
    is_summarising = any(record.state == "started" for record in records)
    return Measurement(
        bill, cuts, blocked_seconds, is_summarising, background, newest.usage.total_tokens if newest else 0
    )


def beyond(whole: Usage, part: Usage) -> Usage:
    return Usage(*(max(ours - theirs, 0) for ours, theirs in zip(astuple(whole), astuple(part), strict=True)))


def _unlogged(workspace: Workspace, totals: ClientTotals, logged: list[Call]) -> list[Call]:
    """What the client counted beyond its transcript. Both name models in their own way, so prices pair them."""
    counted: dict[Prices | None, list[Call]] = defaultdict(list)
    for model, usage in totals.items():
        counted[workspace.prices.prices(model)].append(Call("", "", 0, model, usage))
    unlogged = []
    for prices, sums in counted.items():
        known = usage_sum(call.usage for call in logged if workspace.prices.prices(call.model) == prices)
        rest = beyond(usage_sum(call.usage for call in sums), known)
        if rest.total_tokens:
            unlogged.append(msgspec.structs.replace(sums[0], usage=rest))
    return unlogged


def _prices(workspace: Workspace, call: Call, is_sum: bool = False) -> Prices | None:
    """A sum of calls tells nothing about the size of each prompt, so it gets the lowest tier."""
    return workspace.prices.prices(call.model, call.provider, 0 if is_sum else call.usage.prompt_tokens, call.at)


def _cost_usd(workspace: Workspace, calls: list[Call], is_sum: bool = False) -> float:
    return sum(prices.cost_usd(call.usage) for call in calls if (prices := _prices(workspace, call, is_sum)))


def _answer_each_line(assistant: str, since: float) -> None:
    with open_workspace() as workspace:
        for line in sys.stdin:
            catch_up(workspace, find_sources([assistant, PROXIED]))
            measurement = measure(workspace, assistant, msgspec.json.decode(line, type=ClientTotals), since)
            print(msgspec.json.encode(measurement).decode(), flush=True)


if __name__ == "__main__":
    _answer_each_line(sys.argv[1], float(sys.argv[2]))
