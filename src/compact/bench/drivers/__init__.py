"""One driver for each assistant that the benchmark can run."""

from compact.bench.drivers.base import Driver
from compact.bench.drivers.claude import Claude
from compact.bench.drivers.codex import Codex

DRIVERS: dict[str, type[Driver]] = {"claude": Claude, "codex": Codex}
