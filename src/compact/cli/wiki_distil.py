"""`compact wiki distil`."""

from itertools import chain
from typing import TYPE_CHECKING

import click

from compact.cli.options import json_option
from compact.cli.output import print_json, say, tell
from compact.cli.wiki_pages import open_wiki
from compact.errors import CompactError
from compact.system import stdin_is_terminal
from compact.wording import counted, dollars, tokens

if TYPE_CHECKING:
    from compact.config import SummariserSettings


@click.command()
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option("--with", "assistant", type=click.Choice(["claude", "codex"]), help="Default: your summariser.")
@click.option("--model", default="", help="Default: your summariser's.")
@click.option("--max-usd", type=click.FloatRange(0, 1e6), default=1.0, show_default=True, help="The most to spend.")
@click.option("--dry-run", is_flag=True, help="Only print the estimate.")
@click.option("--yes", is_flag=True, help="Start without asking.")
@json_option
def distil(
    sessions: tuple[str, ...],
    assistant: str | None,
    model: str,
    max_usd: float,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Have a model write findings from the stored conversations, and prose for the topic pages.

    It is sent those conversations, redacted, newest first. A claim that does not quote its source is dropped.

    \b
    Examples:
      compact wiki distil --dry-run
      compact wiki distil --with claude --model claude-haiku-4-5 --max-usd 0.50
    """
    from compact.learning import distilling
    from compact.learning.wikis import catch_up_wiki
    from compact.workspace import open_workspace

    wiki = open_wiki(None)
    with open_workspace() as workspace:
        writer = _writer(workspace.config.summariser, assistant, model)
        catch_up_wiki(workspace, wiki.folder)
        ids = {wiki.find(name).session or name for name in sessions}
        estimate = distilling.estimate(workspace, wiki, writer, ids)
        result: dict[str, object] = {"model": writer.model, "max_usd": max_usd, "estimate": estimate}
        tell(
            f"{counted(estimate.calls, 'call')} to {writer.model}, with up to {tokens(estimate.input_tokens)} tokens: "
            f"at most {dollars(estimate.most_usd)} at list prices, and then new topics. The cap is {dollars(max_usd)}."
        )
        if not dry_run and estimate.calls:
            if estimate.most_usd is None:
                raise CompactError(
                    f"The price of {writer.model} is unknown, so no cap can hold. Set it under [prices]."
                )
            if not yes and not (stdin_is_terminal() and click.confirm("Start?", err=True)):
                raise CompactError("Nothing was sent. To start without being asked, add --yes.")
            jobs = chain(distilling.conversation_jobs(workspace, wiki, ids), distilling.topic_jobs(wiki))
            result["done"] = done = distilling.distil(workspace, wiki, writer, jobs, max_usd)
            if done.stopped:
                tell(f"Stopped, because {done.stopped}. Run it again to go on.")
            if not as_json:
                written = f"{counted(done.findings, 'new finding')} and {counted(done.sentences, 'sentence')} on topics"
                say(f"{written}, from {counted(done.calls, 'call')} that cost {dollars(done.cost_usd)}.")
    if as_json:
        print_json(result)


def _writer(chosen: "SummariserSettings", assistant: str | None, model: str) -> "SummariserSettings":
    from msgspec import convert
    from msgspec.structs import asdict

    fields = asdict(chosen) if assistant in (None, chosen.kind) else {"kind": assistant, "model": ""}
    if fields["kind"] == "extractive":
        raise CompactError("No model is chosen. Add --with claude or --with codex, or set a [summariser].")
    if not (model or fields["model"]):
        raise CompactError("The estimate needs the model's name. Add --model, such as claude-haiku-4-5.")
    return convert(fields | {"model": model or fields["model"], "retries": 0}, type(chosen))
