"""`compact recall`."""

import sys

import click

from compact.cli.options import json_option
from compact.cli.output import print_json, say, tell


@click.command()
@click.argument("target", metavar="REF|SESSION")
@click.option("--grep", "text", metavar="TEXT", help="List SESSION's lines that hold this text, with their refs.")
@json_option
def recall(target: str, text: str | None, as_json: bool) -> None:
    """Print text that a cut dropped.

    Into a pipe or a file it is printed exactly. On a terminal, escape sequences are left out.
    An image is saved in compact's folder, and its path is printed.

    \b
    Examples:
      compact recall 3fa9c01b7e
      compact recall --grep "connection refused" last
    """
    from compact.cutting.recall import grep
    from compact.sessions.lookup import find_session, find_text
    from compact.workspace import open_workspace

    with open_workspace() as workspace:
        if text is None:
            _print_text(target, find_text(workspace, target), as_json)
            return
        matches = grep(workspace, find_session(workspace, target), text)
    if as_json:
        print_json(matches)
    elif not matches:
        tell("Nothing in this session holds that text.")
        sys.exit(1)
    else:
        for match in matches:
            say(f"{match.ref}  step {match.step}, {match.label}, line {match.line_number}: {match.line}")


def _print_text(ref: str, text: str, as_json: bool) -> None:
    from compact.cutting.pictures import saved_image

    image = saved_image(text)
    if as_json:
        print_json({"ref": ref, "text": str(text)} | ({"image_path": str(image)} if image else {}))
    elif image:
        say(str(image))
    elif sys.stdout.isatty():
        say(text)
    else:
        click.echo(text.encode(errors="replace"), nl=False)
