"""Cost against accuracy, as text: it reads the same in a terminal, in the wiki and on any site that shows markdown."""

from collections.abc import Sequence
from string import ascii_uppercase

from compact.bench.results import PolicyResult
from compact.wording import dollars, one_line

_COLUMNS, _ROWS = 51, 11
_SHARED_MARK = "*"


def cost_against_accuracy(results: Sequence[PolicyResult]) -> list[str]:
    """Both axes start at zero. A policy of unknown cost is in the legend only."""
    most_usd = max((result.cost_usd or 0 for result in results), default=0) or 1
    grid, legend = [[" "] * _COLUMNS for _ in range(_ROWS)], []
    for letter, result in zip(ascii_uppercase, results, strict=False):
        cost = dollars(result.cost_usd, is_partial=result.cost_is_partial)
        legend.append(f"{letter}  {one_line(result.policy)}: {result.accuracy.mean:.1%} at {cost}")
        if result.cost_usd is not None:
            row = grid[round((1 - max(result.accuracy.mean, 0)) * (_ROWS - 1))]
            column = round(result.cost_usd / most_usd * (_COLUMNS - 1))
            row[column] = letter if row[column] == " " else _SHARED_MARK
    if any(_SHARED_MARK in row for row in grid):
        legend.append(f"{_SHARED_MARK}  several of them")
    ticks = {0: "100% ┤", _ROWS // 2: " 50% ┤", _ROWS - 1: "  0% ┤"}
    return [
        "accuracy",
        *(f"{ticks.get(index, '     │')}{''.join(row)}".rstrip() for index, row in enumerate(grid)),
        f"     └┬{'─' * (_COLUMNS - 2)}┬",
        f"      $0{'cost of a trial':^{_COLUMNS - 10}}{dollars(most_usd):>8}",
        "",
        *legend,
    ]
