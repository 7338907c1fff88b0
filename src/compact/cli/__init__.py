"""The command line. A command parses, calls and prints, and is imported only when it is used."""

from importlib import import_module
from typing import Any

import click

from compact import __version__
from compact.cli.output import warn
from compact.errors import CompactError, LedgerSetAside
from compact.logs import show_warnings
from compact.system import with_our_name
from compact.wording import harmless, one_line

COMMANDS = {
    "watch": "watch:watch",
    "demo": "demo:demo",
    "report": "report:report",
    "epochs": "epochs:epochs",
    "apply": "cuts:apply",
    "undo": "cuts:undo",
    "pin": "controls:pin",
    "unpin": "controls:unpin",
    "pause": "controls:pause",
    "unpause": "controls:unpause",
    "handoff": "handoff:handoff",
    "recall": "recall:recall",
    "simulate": "simulate:simulate",
    "tune": "tune:tune",
    "search": "search:search",
    "wiki": "wiki:wiki",
    "install": "install:install",
    "uninstall": "install:uninstall",
    "doctor": "doctor:doctor",
    "hook": "install:hook",
    "statusline": "install:statusline",
    "mcp": "mcp:mcp",
    "proxy": "proxy:proxy",
    "run": "proxy:run",
    "bench": "bench:bench",
    "completion": "completion:completion",
}


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each summary is wrapped, where click would clip it."""
        commands = ((name, self.get_command(ctx, name)) for name in COMMANDS)
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.get_short_help_str(limit=200)) for name, command in commands if command])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] == "help" and not ctx.resilient_parsing:
            if len(args) == 1:
                click.echo(ctx.get_help())
                ctx.exit()
            args = [*args[1:], "--help"]
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx)
        return super().resolve_command(ctx, args)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except LedgerSetAside as error:
            warn(str(error))
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        show_warnings(warn)
        try:
            return super().invoke(ctx)
        except (LedgerSetAside, BrokenPipeError):
            raise
        except CompactError as error:
            raise click.ClickException(harmless(with_our_name(str(error)))) from error
        except RecursionError as error:
            # A record just within the decoder's limit can still be too deep for the code that uses it.
            raise click.ClickException("A record is nested too deeply to work with. See docs/limits.md.") from error
        except UnicodeEncodeError as error:
            text = one_line(error.object[max(error.start - 200, 0) : error.end + 50])
            raise click.ClickException(f"This is not {error.encoding.upper()} text: {text}") from error
        except OSError as error:
            raise click.ClickException(harmless(f"{error.filename or 'System error'}: {error.strerror}.")) from error


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="compact")
def program() -> None:
    """Cut a coding assistant's context when that pays, see what it saved, and keep what was learned.

    SESSION is an id, a unique prefix of one, a transcript's path, `last` (the newest) or `here` (this
    project's newest).

    \b
    Examples:
      compact watch            follow your sessions, and cut them at their boundaries
      compact demo             the same screen, on a made-up session
      compact install claude   also cut inside running sessions
      compact report --since 7d
    """
