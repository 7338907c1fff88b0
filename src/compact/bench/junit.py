"""Test results in JUnit XML, which nearly every test runner can write."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

MAX_REPORT_BYTES = 256 * 2**20
_NOT_PASSED = ("failure", "error", "skipped")


def outcomes_in(reports: Iterable[Path], run_folder: Path) -> dict[str, bool]:
    """Whether each test passed, wherever its name appears. A skipped test did not, and a broken report has none."""
    outcomes: dict[str, bool] = {}
    for report in reports:
        with suppress(ElementTree.ParseError, ValueError, LookupError, OSError, RecursionError):
            if report.is_file() and report.stat().st_size <= MAX_REPORT_BYTES:
                for name, has_passed in _cases(ElementTree.parse(report).getroot(), ()):
                    # The folder is a new one each time, and parameters may quote it.
                    stable = name.replace(str(run_folder), "")
                    outcomes[stable] = has_passed and outcomes.get(stable, True)
    return outcomes


def _cases(element: ElementTree.Element, suites: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    if element.tag == "testcase":
        parts = dict.fromkeys((*suites, element.get("classname", "")))
        has_passed = not any(child.tag in _NOT_PASSED for child in element) and element.get("status") != "notrun"
        yield "::".join(filter(None, (*parts, element.get("name")))), has_passed
        return
    if element.tag == "testsuite" and (name := element.get("name", "")) != "pytest":
        suites = (*suites, name)
    for child in element:
        yield from _cases(child, suites)
