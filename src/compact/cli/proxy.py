"""`compact proxy` and `compact run`."""

import sys

import click

from compact.cli.options import policy_option, threshold_option
from compact.cli.output import tell, warn

DEFAULT_PORT = 8417

_observe_option = click.option("--observe", is_flag=True, help="Change nothing; report what cuts would have saved.")


@click.command()
@click.option("--upstream", metavar="URL", required=True, help="The provider, such as https://api.anthropic.com.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    metavar="N",
    help=f"Default {DEFAULT_PORT}; 0 takes any.",
)
@policy_option
@threshold_option
@_observe_option
def proxy(upstream: str, port: int, policy: str | None, threshold: int | None, observe: bool) -> None:
    """Cut any agent's conversations on their way to the provider.

    It listens on 127.0.0.1 and speaks Anthropic Messages, OpenAI Chat Completions and Responses. The agent sends
    its own key. Resume a session that was cut here through the proxy too.

    \b
    Examples:
      compact proxy --upstream https://api.anthropic.com
      ANTHROPIC_BASE_URL=http://127.0.0.1:8417 claude

    \b
      compact proxy --upstream http://localhost:8000/v1 --policy cliff --threshold 60000
      OPENAI_BASE_URL=http://127.0.0.1:8417/v1 python agent.py
    """
    import asyncio

    from compact.proxy.runner import serve
    from compact.proxy.upstream import upstream_url

    asyncio.run(serve(upstream_url(upstream), port, tell, observe=observe, policy=policy, threshold_tokens=threshold))


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--upstream", metavar="URL", help="The provider. Default: wherever the command would have gone.")
@policy_option
@threshold_option
@_observe_option
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND")
def run(upstream: str | None, policy: str | None, threshold: int | None, observe: bool, command: tuple[str]) -> None:
    """Run one command through the proxy, and exit as it does.

    It knows Claude Code, Codex, and programs that read ANTHROPIC_BASE_URL or OPENAI_BASE_URL, as the official
    SDKs do. No settings file is changed.

    \b
    Examples:
      compact run -- codex
      compact run --policy apec -- claude --continue
      compact run --upstream http://localhost:8000/v1 --observe -- python agent.py
    """
    import asyncio

    from compact.logs import show_warnings
    from compact.proxy.runner import run_command
    from compact.proxy.upstream import upstream_url

    url = None if upstream is None else upstream_url(upstream)
    warnings: dict[str, None] = {}
    show_warnings(warnings.setdefault)
    code = asyncio.run(run_command(command, url, tell, observe=observe, policy=policy, threshold_tokens=threshold))
    for warning in warnings:
        warn(warning)
    sys.exit(code)
