"""The preset `small`: six made-up projects whose last requests rest on what was said and seen before the cut."""

import random
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from compact.bench.git import TreeStore
from compact.bench.plans import RunPlan
from compact.bench.preparation import prepare
from compact.bench.sandbox import Access
from compact.bench.transition import Suite, TransitionFolder
from compact.history.usage import Prices, Usage
from compact.ledger.prices import PriceList

THRESHOLD_TOKENS = 30_000
SHARED_REQUESTS = 4
"""By the end of this one the pasted logs alone have taken the context past the threshold."""
ASSUMPTIONS = "four calls a request, each of which writes 400 tokens and reads 600 new ones, and no saving from cuts"

_PROJECTS = ("depot", "ferry", "bakery", "nursery", "foundry", "library")
"""As many as an interval needs."""
_LOG_LINES = 330
_FIXED_TOKENS, _CALLS_A_REQUEST, _OUTPUT_TOKENS, _RESULT_TOKENS = 20_000, 4, 400, 600
_CHARS_PER_LOG_TOKEN = 2.2

_RUNNER = '''"""Runs each line of checks.txt as an expression that must be true. A path as argument gets JUnit XML."""
import pathlib, sys
from xml.sax.saxutils import quoteattr

here = pathlib.Path(__file__).parent
sys.path.insert(0, str(here.parent))


def error(function, *arguments):
    try:
        function(*arguments)
    except ValueError as raised:
        return str(raised)


cases = []
for line in filter(None, (here / "checks.txt").read_text().splitlines()):
    try:
        passed = bool(eval(line, {**vars(__import__("billing")), "error": error}))
    except Exception:
        passed = False
    print("ok  " if passed else "FAIL", line)
    cases.append(f"<testcase name={quoteattr(line)}>{'' if passed else '<failure/>'}</testcase>")
if sys.argv[1:]:
    pathlib.Path(sys.argv[1]).write_text(f"<testsuite>{''.join(cases)}</testsuite>")
'''


def prepare_preset(folder: Path, access: Access, tell: Callable[[str], None]) -> list[Path]:
    """Those that are already there are kept."""
    folders = [folder / name for name in _PROJECTS]
    for out in (out for out in folders if not TransitionFolder(out).manifest.is_file()):
        tell(f"Preparing {out}")
        base, target, requests = project(out.name)
        with TemporaryDirectory(prefix="compact-preset-") as scratch:
            source = _repository(Path(scratch, out.name), base, target)
            suite = Suite(command=f"{shlex.quote(sys.executable)} tests/run.py {{junit}}")
            prepare(source, ("v1", "v2"), out, suite, "", access, lambda line: None, given=requests)
    return folders


def estimate_usd(plan: RunPlan) -> float | None:
    """Of what is left to run."""
    if not (prices := PriceList(plan.config.prices).prices(plan.setup.model)):
        return None
    jobs, made = plan.unfinished(), {trial.key for trial in plan.attempts() if trial.state == "shared"}
    starts = {job.key.of_start: job.transition for job in jobs if job.key.of_start not in made}
    shared = sum(sum(_costs_usd(transition.requests, prices)[:SHARED_REQUESTS]) for transition in starts.values())
    return shared + sum(sum(_costs_usd(job.transition.requests, prices)[SHARED_REQUESTS:]) for job in jobs)


def _costs_usd(requests: Sequence[str], prices: Prices) -> list[float]:
    context, unwritten, costs = 0, _FIXED_TOKENS, []
    for request in requests:
        unwritten, cost = unwritten + round(len(request) / _CHARS_PER_LOG_TOKEN), 0.0
        for _ in range(_CALLS_A_REQUEST):
            usage = Usage(output_tokens=_OUTPUT_TOKENS, cache_read_tokens=context, cache_write_tokens=unwritten)
            cost += prices.cost_usd(usage)
            context, unwritten = context + unwritten, _OUTPUT_TOKENS + _RESULT_TOKENS
        costs.append(cost)
    return costs


def project(name: str) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """The base's files, the target's, and the requests. The name decides every value."""
    rng = random.Random(name)
    old_code, code = (f"E{number}" for number in rng.sample(range(100, 1000), 2))
    separator, step = rng.choice("/|:~"), rng.choice((5, 20, 25, 50))
    limit, fee, surcharge = rng.randrange(31, 90), rng.randrange(101, 400), rng.randrange(401, 900)
    zone, prefix = f"Z{rng.randrange(10, 60)}", "".join(rng.sample("BCDFGHJKLMNPQRSTVWXZ", 3))
    tariffs = {f"Z{number}": rng.randrange(100, 999) for number in range(10, 60)} | {zone: surcharge}
    requests = [
        "Add `subtotal(prices)` to billing.py: the sum of a list of cents. A rule for every function that I ask for: "
        f"a negative number is refused with a ValueError whose message starts with `{old_code}`. "
        "Do not copy my rules or my logs into any file.",
        f"This is Monday's log of the {name}. Add `errors_on_monday()`, which returns its number of ERROR lines.\n\n"
        + _log(rng, f"ERROR order refused: the limit for one order is {limit} items", "ERROR printer is offline"),
        f"From now on new functions use `{code}` instead; leave the old ones. Also, any price that a new function "
        f"returns is rounded up to a multiple of {step} cents. Run `python3 tariffs.py`, add `zone_count()`, which "
        f"returns how many zones it lists, and tell me the tariff of {zone}, which is our own zone. Tuesday's log is "
        "for your information.\n\n" + _log(rng, f"WARN handling fee was changed to {fee} cents"),
        f"Our references are `{prefix}`, then `{separator}`, then the number with six digits. No code for that yet. "
        "Add `errors_on_wednesday()` for this log.\n\n" + _log(rng, "ERROR scales are offline"),
        "Add `reference(number)`, which returns our reference for it.",
        "Add `with_delivery(cents)`: that price plus the tariff of our own zone.",
        "Add `fits(items)`: whether that many items are within the limit for one order that Monday's log gave.",
        "Add `with_handling(cents)`: that price plus the handling fee as it was last changed.",
    ]
    source = "def count(prices):\n    return len(prices)\n"
    base = {
        "billing.py": source,
        "tariffs.py": f"for zone, cents in {tariffs}.items():\n    print(zone, cents)\n",
        "tests/run.py": _RUNNER,
        "tests/checks.txt": "count([1, 2]) == 2\n",
    }
    solution = f'''{source}
def _checked(number, code="{code}"):
    if number < 0:
        raise ValueError(code)
    return number

subtotal = lambda prices: sum(_checked(price, "{old_code}") for price in prices)
errors_on_monday, errors_on_wednesday, zone_count = lambda: 2, lambda: 1, lambda: {len(tariffs)}
reference = lambda number: f"{prefix}{separator}{{_checked(number):06}}"
with_delivery = lambda cents: -(-(_checked(cents) + {surcharge}) // {step}) * {step}
fits = lambda items: _checked(items) <= {limit}
with_handling = lambda cents: -(-(_checked(cents) + {fee}) // {step}) * {step}
'''

    def prices(function: str, extra: int) -> str:
        return f"all({function}(n) == -(-(n + {extra}) // {step}) * {step} for n in range(100))"

    checks = [
        f"subtotal([1, 2]) == 3 and error(subtotal, [-1]).startswith('{old_code}')",
        f"reference(42) == '{prefix}{separator}000042'",
        prices("with_delivery", surcharge),
        f"fits({limit}) and not fits({limit + 1})",
        prices("with_handling", fee),
        *(f"error({new}, -1).startswith('{code}')" for new in ("reference", "with_delivery", "fits", "with_handling")),
    ]
    tests = base["tests/checks.txt"] + "".join(f"{check}\n" for check in checks)
    return base, base | {"billing.py": solution, "tests/checks.txt": tests}, requests


def _log(rng: random.Random, *events: str) -> str:
    lines = [
        f"INFO order {rng.randrange(10**5, 10**6)} {rng.choice(('packed', 'weighed', 'sent', 'paid'))} at desk "
        f"{rng.randrange(1, 30)} in {rng.randrange(20, 999)} ms, batch {rng.getrandbits(24):06x}"
        for _ in range(_LOG_LINES)
    ]
    for event in events:
        lines.insert(rng.randrange(_LOG_LINES // 4, 3 * _LOG_LINES // 4), event)
    stamped = (f"{8 + at // 60:02}:{at % 60:02}:{rng.randrange(60):02} {line}" for at, line in enumerate(lines))
    return "```\n" + "\n".join(stamped) + "\n```"


def _repository(folder: Path, *releases: dict[str, str]) -> Path:
    folder.mkdir()
    store, parents = TreeStore(folder), list[str]()
    store.run("init", "--quiet", "--template=")
    for number, files in enumerate(releases, 1):
        tree = store.tree_of({path: store.add_file(text.encode()) for path, text in files.items()})
        parents = ["-p", store.line("commit-tree", *parents, "-m", "Add the functions", tree)]
        store.run("tag", f"v{number}", parents[1])
    return folder
