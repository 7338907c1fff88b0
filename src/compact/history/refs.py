"""Refs: short ids for dropped text. A ref is a hash, so the text that is recalled can be checked against it."""

import json
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain, pairwise

from msgspec import Struct

from compact.history.steps import History, Message, Step, ToolCall, ToolResult


class Stub(Struct, frozen=True, array_like=True):
    """Stands for one text in a step, or for a whole run of steps."""

    ref: str
    step_id: str
    """Empty for a text in the opening."""
    last_step_id: str = ""
    """Set for a run."""


class Picture(str):
    """What the ref of an image stands for: its URL."""


def digest(*parts: str, digits: int = 12) -> str:
    return blake2b("\0".join(parts).encode(errors="surrogatepass"), digest_size=digits // 2).hexdigest()


def text_stub(step_id: str, text: str) -> Stub:
    """`text` is one of `texts_of(step)`, or a message of the opening."""
    return Stub(digest(text, digits=10), step_id)


def run_stub(history: History, first: int, last: int) -> Stub:
    """For the steps from `first` to `last`, both included."""
    first_id, last_id = history.steps[first].id, history.steps[last].id
    return Stub(digest(history.session.id, first_id, last_id, digits=10), first_id, last_id)


def input_text(call: ToolCall) -> str:
    return json.dumps(call.input, ensure_ascii=False)


def texts_of(step: Step) -> Iterator[tuple[str, str]]:
    """Each text of a step, with a label that says what it is."""
    if step.thinking:
        yield "thinking", step.thinking
    if step.text:
        yield "assistant", step.text
    for call in step.calls:
        yield f"call {call.name}", input_text(call)
        if call.result:
            yield f"{'error from' if call.result.is_error else 'result of'} {call.name}", call.result.text
    yield from message_texts(step.after)


def message_texts(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    return ((message.origin, message.text) for message in messages)


def pictures_of(holders: Sequence[Message | ToolResult | None]) -> Iterator[str]:
    return (url for holder in holders if holder for url in holder.pictures if url)


def pictures_in(step: Step) -> Iterator[str]:
    return pictures_of([*(call.result for call in step.calls), *step.after])


def resolve(history: History, stub: Stub) -> str | None:
    """The text that a stub stands for, or None if this history does not hold it."""
    first = history.positions.get(stub.step_id)
    if stub.last_step_id:
        last = history.positions.get(stub.last_step_id)
        if first is None or last is None:
            return None
        return "\n".join(
            f"--- step {history.number_of(index)}: {label}\n{text}"
            for index in range(first, last + 1)
            for label, text in texts_of(history.steps[index])
        )
    labelled = message_texts(history.opening) if first is None else texts_of(history.steps[first])
    texts = [text for _, text in labelled]
    # A stub that an earlier release made may stand for a request together with the frame around it.
    framed = (gap.join(pair) for pair in pairwise(texts) for gap in ("", "\n", "\n\n"))
    urls = pictures_of(history.opening) if first is None else pictures_in(history.steps[first])
    candidates = chain(texts, map(Picture, urls), framed)
    return next((text for text in candidates if text_stub(stub.step_id, text).ref == stub.ref), None)
