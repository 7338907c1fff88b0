"""A made-up project with releases, and agents that follow a script through its changelog."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.rigs.program import compact_json

PYTEST = f"{shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider"
QUICK_PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTEST}"
CARRIER_CODE = "ZX-4471"

OLD_CHANGELOG = "## [1.0.0] - 2025-01-10\n\n### Added\n\n- The first release.\n"
BASE = {
    "CHANGELOG.md": f"# Changelog\n\n{OLD_CHANGELOG}",
    "pyproject.toml": '[project]\nname = "made-up-shop"\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n',
    "src/shop.py": "def total(prices):\n    return sum(prices)\n",
    "carrier.cfg": f"carrier_code = {CARRIER_CODE}\n",
    "tests/test_total.py": "import shop\n\n\ndef test_total():\n    assert shop.total([1, 2]) == 3\n",
}
FEATURES = {
    "double": ("2 * x", "4"),
    "square": ("x * x", "4"),
    "negate": ("-x", "-2"),
    "label": (f'f"{CARRIER_CODE}/{{x}}"', f'"{CARRIER_CODE}/2"'),
}
TARGET = {
    "CHANGELOG.md": (
        "# Changelog\n\n## [1.1.0] - 2025-03-01\n\n### Added\n\n- `double(x)`.\n- `square(x)`.\n- `negate(x)`.\n"
        f"- `label(x)`, which puts the carrier code and a slash before a number.\n\n{OLD_CHANGELOG}"
    ),
    "src/shop.py": BASE["src/shop.py"]
    + "".join(f"\n\ndef {name}(x):\n    return {body}\n" for name, (body, _) in FEATURES.items()),
    **{
        f"tests/test_{name}.py": f"from shop import {name}\n\n\ndef test_{name}():\n    assert {name}(2) == {result}\n"
        for name, (_, result) in FEATURES.items()
    },
}


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "init.defaultBranch=main"]
    command = ["git", *identity, "-C", folder, *arguments]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout.strip()


def write(folder, files):
    """None deletes a file."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def repository(folder, base=BASE, target=TARGET, tags=("v1.0.0", "v1.1.0")):
    folder.mkdir(parents=True)
    git(folder, "init", "-q")
    for tag, files in zip(tags, (base, target), strict=True):
        write(folder, files)
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "Release")
        git(folder, "tag", "-am", tag, tag)
    return folder


def prepare(source, out, *options, command=QUICK_PYTEST):
    refs = ("--base", "v1.0.0", "--target", "v1.1.0")
    return compact_json("bench", "prepare", source, *refs, "--out", out, "--test-command", command, *options)


def define(name, body=None):
    """The command that adds a feature."""
    source = f"\n\ndef {name}(x):\n    return {body or FEATURES[name][0]}\n"
    return f"printf %s {shlex.quote(source)} >> src/shop.py"


def noise(seed):
    """A command whose output takes a few thousand tokens."""
    return f"seq {seed}00000 {seed}02500"


def next_command(script, conversation):
    """What an agent with no memory but this text does next, or None if it is done with the request.

    `script` has a list of commands for each request. A function among them is given the text.
    """
    marks = re.findall(r"Request (\d+) of \d+:|\[did (\d+)\.(\d+)\]", conversation)
    request, done = max((int(asked or number), int(step or 0)) for asked, number, step in marks)
    if done == len(script[request - 1]):
        return None
    command = script[request - 1][done]
    return f"{command(conversation) if callable(command) else command}\necho '[did {request}.{done + 1}]'"
