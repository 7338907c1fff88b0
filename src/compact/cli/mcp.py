"""`compact mcp`."""

import click


@click.command()
def mcp() -> None:
    """Serve recall and the wiki to an agent, over the Model Context Protocol on stdin and stdout.

    `compact install` sets this up. Start it in the project's folder.

    \b
    Example:
      claude mcp add compact -- compact mcp
    """
    from compact.hooks.mcp_server import serve

    serve()
