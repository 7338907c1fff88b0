from hypothesis import given
from hypothesis import strategies as st

from compact.history.sessions import Session
from compact.history.situation import Budget
from compact.ledger.accounts import Account, Epoch
from compact.reports.accounts import SessionReport
from compact.reports.curves import Curve
from compact.tui.widgets.chart import _bars


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=300), st.integers(10, 200), st.data())
def test_bars_fit_the_width_keep_their_order_and_never_hide_the_peak(sizes, width, data):
    starts = sorted(data.draw(st.sets(st.integers(0, len(sizes)), max_size=20)))
    account = Account([], [Epoch(1, "cut", "", 0, start, 1, 0, 0, 0, None) for start in starts], [], [], Budget(), 300)
    report = SessionReport(Session("claude", "a", ""), "", account, account.totals)
    bars = _bars(Curve(report, sizes, [size // 2 for size in sizes], [], [], "auto", None), width, rows_per_token=1)
    assert len(bars) <= width
    assert bars == sorted(bars, key=lambda bar: bar.first_call)
    assert max(bar.height for bar in bars) == max(sizes)
    assert all(0 <= bar.cached_height <= bar.height / 2 for bar in bars)
