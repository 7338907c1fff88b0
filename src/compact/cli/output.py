"""Data goes to stdout, everything else to stderr. Outside text never reaches a terminal as commands."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
import msgspec

from compact.system import with_our_name
from compact.wording import harmless, one_line


def print_json(value: Any) -> None:
    """Indented for a person. Structs become objects."""
    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:
        data = json.dumps(msgspec.to_builtins(value)).encode()
    click.echo(harmless_json(msgspec.json.format(data)) if sys.stdout.isatty() else data)


def harmless_json(data: bytes) -> str:
    """JSON may hold C1 controls unescaped."""
    return data.decode().translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})


def say(text: str = "", **style: Any) -> None:
    click.secho(harmless(text), **style)


def tell(text: str) -> None:
    click.echo(harmless(with_our_name(text)), err=True)


def warn(text: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {harmless(with_our_name(text))}", err=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """The first `text_columns` columns align left. So does one whose header starts with "<"; it may be shortened."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(one_line(str(cell))) for cell in row] for row in rows]
    widths = [
        max(cell.cell_len for cell in (Text(name), *column)) for name, *column in zip(headers, *cells, strict=True)
    ]
    fixed = sum(width + 2 for name, width in zip(headers, widths, strict=True) if not name.startswith("<"))
    loose = sum(name.startswith("<") for name in headers)
    room = max((shutil.get_terminal_size((140, 24)).columns - fixed) // (loose or 1) - 2, 12)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(headers):
        is_loose = name.startswith("<")
        table.add_column(
            Text(name.removeprefix("<")),
            justify="left" if is_loose or index < text_columns else "right",
            no_wrap=True,
            max_width=room if is_loose else None,
        )
    for row in cells:
        table.add_row(*row)
    # Wider than any table, so that a narrow terminal wraps lines rather than losing digits.
    Console(width=1_000, highlight=False).print(table)
