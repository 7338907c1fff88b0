"""What is said and done in the made-up sessions."""

from collections.abc import Iterator
from random import Random

from msgspec import Struct

_MODULES = ("reader", "rows", "money", "dates", "accounts", "batches", "rules", "export", "storage", "matching")
_VERBS = ("parse", "check", "merge", "split", "load", "round", "match", "store")
_NOUNS = ("amount", "header", "balance", "payee", "period", "currency", "entry", "statement")


class Action(Struct, frozen=True):
    """One step, and what the user typed before it."""

    text: str = ""
    tool: str = ""
    input: dict[str, str] = {}
    result: str = ""
    is_error: bool = False
    request: str = ""


def _tests(result: str, *, is_error: bool = False) -> Action:
    return Action(tool="Bash", input={"command": "uv run pytest"}, result=result, is_error=is_error)


def _edit(path: str, old: str, new: str, text: str = "") -> Action:
    change = {"file_path": path, "old_string": old, "new_string": new}
    return Action(text, "Edit", change, f"The file {path} has been updated.")


FIRST_REQUEST = "Make the importer stream large bank statements"
LESSONS = (
    Action("Understood.", request="From now on, always keep amounts as Decimal and never as float."),
    _tests(
        "FAILED tests/test_reader.py::test_header\nE   KeyError: 'Booking date'\n1 failed, 211 passed", is_error=True
    ),
    _edit(
        "importer/reader.py",
        'open(path, encoding="utf-8")',
        'open(path, encoding="utf-8-sig")',
        "The problem is that `read_rows` keeps the byte order mark of bank exports in the first column's name.",
    ),
    _tests("212 passed in 3.41s"),
    Action(
        "Noted.", request="We decided to commit in batches of 500 rows because SQLite locks the file for each commit."
    ),
)
LATER_LESSONS = (
    Action("好的。", request="以后提交之前一律先运行 uv run pytest。"),
    Action(
        "I tried reading statements through `mmap` and it did not help. "
        "The time goes into `csv.reader` in `importer/reader.py`, which copies every line anyway."
    ),
)
LIVE_REQUESTS = (
    "Now report progress while a file is read.",
    "Make a failed import roll back its last batch.",
    "Match transfers between two accounts.",
    "Add the export to the command line.",
)


def work(random: Random, cwd: str, request: str, steps: int) -> Iterator[Action]:
    """A request, the reading, editing and testing that it leads to, and an answer."""
    yield Action("I'll look at the code first.", "Glob", {"pattern": "**/*.py"}, _listing(), request=request)
    for _ in range(steps - 2):
        module, name = random.choice(_MODULES), f"{random.choice(_VERBS)}_{random.choice(_NOUNS)}"
        path = f"{cwd}/importer/{module}.py"
        match random.choices(("read", "search", "edit", "test"), (5, 2, 2, 1))[0]:
            case "read":
                yield Action(tool="Read", input={"file_path": path}, result=_source(random))
            case "search":
                lines = (f"importer/{m}.py:{random.randint(5, 300)}:    return {name}(row)" for m in _MODULES * 4)
                yield Action(tool="Grep", input={"pattern": name}, result="\n".join(lines))
            case "edit":
                yield _edit(path, f"def {name}(rows):", f"def {name}(rows: Iterable[Row]):", f"`{name}` can stream.")
            case _:
                yield _tests("\n".join(f"tests/test_{m}.py {'.' * 21}" for m in _MODULES) + "\n210 passed in 3.38s")
    yield Action("That is done, and the tests pass.")


def _listing() -> str:
    return "\n".join(f"importer/{module}.py\ntests/test_{module}.py" for module in _MODULES)


def _source(random: Random) -> str:
    lines = []
    for _ in range(random.randint(20, 70)):
        verb, noun, other = random.choice(_VERBS), random.choice(_NOUNS), random.choice(_NOUNS)
        lines += [
            f"def {verb}_{noun}(rows):",
            f'    """{verb.title()} the {noun} of each row that has a known {other}."""',
            f"    known = [row for row in rows if row.{other} is not None]",
            f"    return [row.{noun}.{verb}() for row in known]",
            "",
        ]
    return "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines, 1))
