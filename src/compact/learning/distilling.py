"""Has a model write findings from stored conversations, and prose about topics. It reads each line once."""

from collections.abc import Collection, Iterator
from itertools import chain

from msgspec import Struct

from compact.config import SummariserSettings
from compact.cutting.summaries import charge
from compact.cutting.summarisers import summarise
from compact.history.sessions import Session
from compact.history.usage import Usage
from compact.wiki import distillation, topic_prose
from compact.wiki.brief import most_tokens
from compact.wiki.conversations import lines_said
from compact.wiki.findings import CONVERSATION, Page
from compact.wiki.store import Wiki
from compact.wiki.topics import Topic, topics_in
from compact.workspace import Workspace

_FEWEST_FINDINGS = 2
_MOST_TOPICS = 20


class DistilJob(Struct, frozen=True):
    """One call of the model."""

    instructions: str
    text: str
    session: Session
    """It is charged to this one."""
    page: Page | None = None
    next_line: int = 0
    topic: Topic | None = None

    @property
    def most_usage(self) -> Usage:
        """An assistant may write the prompt to its cache, which costs more than plain input."""
        tokens = round(most_tokens(self.instructions + self.text))
        return Usage(0, distillation.MAX_ANSWER_TOKENS, cache_write_tokens=tokens)


class CostEstimate(Struct, frozen=True):
    calls: int
    input_tokens: int
    most_usd: float | None
    """If every answer is as long as it may be. None if the price is unknown."""


class Distilled(Struct):
    calls: int = 0
    findings: int = 0
    sentences: int = 0
    cost_usd: float | None = 0
    stopped: str = ""
    """Why some of the work was left."""


def conversation_jobs(workspace: Workspace, wiki: Wiki, session_ids: Collection[str] = ()) -> Iterator[DistilJob]:
    """The newest first. A subagent's report is in its parent's conversation."""
    for page in wiki.pages(CONVERSATION):
        if page.session in session_ids or not (session_ids or page.parent):
            first_line = int(workspace.ledger.derived.get("distilled lines", _key(page), "") or 0)
            conversation = wiki.read(page, body_only=True)
            if not first_line and (steps := workspace.ledger.derived.get("distilled", _key(page), "")):
                # The first release counted the steps that a model had read. They are not paid for again.
                unread = (said.line for said in lines_said(conversation) if said.step > int(steps))
                first_line = next(unread, conversation.count("\n") + 2)
            for text, next_line in distillation.parts(conversation, first_line):
                yield DistilJob(
                    distillation.INSTRUCTIONS, text, Session(page.assistant, page.session, ""), page, next_line
                )


def topic_jobs(wiki: Wiki) -> Iterator[DistilJob]:
    """For the largest topics, if their findings have changed since a model last wrote about them."""
    done = {sentence.basis for sentence in topic_prose.stored(wiki.folder)}
    for topic in topics_in(wiki.every_page())[:_MOST_TOPICS]:
        sources = [source for page in topic.findings for source in page.sources if source.session]
        if len(topic.findings) >= _FEWEST_FINDINGS and sources and distillation.topic_basis(topic) not in done:
            session = Session(sources[0].assistant, sources[0].session, "")
            yield DistilJob(distillation.TOPIC_INSTRUCTIONS, distillation.topic_text(topic), session, topic=topic)


def estimate(
    workspace: Workspace, wiki: Wiki, settings: SummariserSettings, session_ids: Collection[str]
) -> CostEstimate:
    calls = tokens = 0
    total: float | None = 0
    for job in chain(conversation_jobs(workspace, wiki, session_ids), topic_jobs(wiki)):
        most = _most_usd(workspace, settings, job)
        calls, tokens = calls + 1, tokens + job.most_usage.prompt_tokens
        total = None if total is None or most is None else total + most
    return CostEstimate(calls, tokens, total)


def _most_usd(workspace: Workspace, settings: SummariserSettings, job: DistilJob) -> float | None:
    """None if the model's price is not known."""
    return _cost(workspace, settings.model, "", job.most_usage)


def distil(
    workspace: Workspace,
    wiki: Wiki,
    settings: SummariserSettings,
    jobs: Iterator[DistilJob],
    cap_usd: float | None = None,
) -> Distilled:
    """A call that could take the cost over the cap is not made. What each call gave is stored before the next."""
    outcome = Distilled()
    for job in jobs:
        if cap_usd is not None:
            most = _most_usd(workspace, settings, job)
            if most is None or outcome.cost_usd is None or outcome.cost_usd + most * (settings.retries + 1) > cap_usd:
                outcome.stopped = "the next call could have gone over the cap"
                break
        written = summarise(settings, job.instructions, job.text, distillation.MAX_ANSWER_TOKENS)
        with workspace.ledger.database.writing():
            charge(workspace, job.session, written.attempts)
        costs = [_cost(workspace, one.model, one.provider, one.usage) for one in written.attempts]
        outcome.calls += 1
        outcome.cost_usd = (
            None if outcome.cost_usd is None or None in costs else outcome.cost_usd + sum(filter(None, costs))
        )
        if written.text is None:
            outcome.stopped = f"the model failed: {written.error}"
            break
        _store(workspace, wiki, job, written.text, outcome)
    return outcome


def _store(workspace: Workspace, wiki: Wiki, job: DistilJob, answer: str, outcome: Distilled) -> None:
    with wiki.update() as update:
        if job.topic:
            sentences = distillation.believed_sentences(job.topic, answer)
            others = [one for one in topic_prose.stored(wiki.folder) if one.topic != job.topic.path]
            topic_prose.store(wiki.folder, others + sentences)
            outcome.sentences += len(sentences) - 1
        elif job.page and job.page.path in update.drafts.pages:
            for finding in distillation.believed(job.page, wiki.read(job.page), answer):
                update.file(finding)
    outcome.findings += update.added
    if job.page:
        workspace.ledger.derived.put("distilled lines", [(_key(job.page), "", b"%d" % job.next_line)])


def _cost(workspace: Workspace, model: str, provider: str, usage: Usage) -> float | None:
    prices = workspace.prices.prices(model, provider, usage.prompt_tokens)
    return prices.cost_usd(usage) if prices else None


def _key(page: Page) -> str:
    return f"{page.assistant} {page.session}"
