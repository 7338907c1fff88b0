"""`compact completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, policies and session ids.

    \b
    Examples:
      eval "$(compact completion bash)"    in ~/.bashrc
      eval "$(compact completion zsh)"     in ~/.zshrc
      compact completion fish | source     in ~/.config/fish/config.fish
    """
    if completer := get_completion_class(shell):
        click.echo(completer(ctx.find_root().command, {}, "compact", "_COMPACT_COMPLETE").source())
