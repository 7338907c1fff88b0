"""The command lines and configs that the help and the docs give are ones that the program takes."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from compact.cli import program
from compact.config import load_config
from compact.locations import config_file
from tests.rigs.program import compact_json
from tests.rigs.transcripts import long_session

ROOT = Path(__file__).parents[2]
PAGES = "\n".join(path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))))


def helps(command):
    yield command.help.partition("Example")[2]
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from helps(command.get_command(None, name))


def command_lines():
    text = "\n".join([*helps(program), *re.findall(r"```(?:sh|console)\n(.*?)```", PAGES, re.DOTALL)])
    lines = re.findall(r"^[ $]*compact (.*)", re.sub(r"\\\n *", "", text), re.MULTILINE)
    return sorted({re.split(r"  | [#>|]", line)[0] for line in lines})


@pytest.mark.parametrize("line", command_lines())
def test_a_command_line_is_understood(line, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))
    command, words = program, shlex.split(line)
    while isinstance(command, click.Group):
        command = command.get_command(None, words.pop(0))
    assert command.make_context(line, words).args == []


@pytest.mark.parametrize("text", re.findall(r"```toml\n(.*?)```", PAGES, re.DOTALL))
def test_a_config_is_taken(text):
    config_file().parent.mkdir()
    config_file().write_text(text)
    assert load_config().policy == tomllib.loads(text).get("policy", "auto")


def test_policies_can_be_listed_with_commas():
    long_session(steps=2)
    simulated = compact_json("simulate", "last", "--policy", "auto,Cliff")["policies"]
    assert [total["policy"] for total in simulated] == ["auto", "cliff"]
