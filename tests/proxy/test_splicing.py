"""Reading a request and writing it with a cut, for the shapes that each API allows."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.assistants import proxied
from compact.history.cuts import Cut
from compact.history.usage import Usage
from compact.wire.bodies import split
from compact.wire.conversations import ConversationReader
from compact.wire.dialects import DIALECTS
from compact.wire.events import Preamble, events_in
from compact.wire.refusals import refusal_in
from compact.wire.splice import Layout, spliced

ANTHROPIC, CHAT, RESPONSES = DIALECTS.values()
MARK = {"cache_control": {"type": "ephemeral"}}
FIRST = {"role": "user", "content": "Fix it."}


def read(dialect, items, reader=None, **fields):
    body = split(json.dumps({dialect.items_key: items, **fields}).encode(), dialect.items_key)
    return body, (reader or ConversationReader()).read(dialect, body.items, proxied.ADAPTER.speech)


def cut_to_last_step(dialect, items, **fields):
    body, conversation = read(dialect, items, **fields)
    newest = conversation.steps[-1].id
    layout = Layout(Cut("0" * 12, "cliff", ("ONE", "TWO"), newest, newest, 2, 1, ""), len(conversation.steps))
    return json.loads(spliced(body, conversation, layout).to_bytes())


def said(text, role="assistant"):
    return {"role": role, "content": text}


def test_spelling_marks_thinking_and_reminders_do_not_change_the_chain():
    plain = [FIRST, said("A"), said("Go on.", "user")]
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    dressed = [
        said(
            [
                {"type": "text", "text": "<system-reminder>Friday</system-reminder>"},
                {"text": "Fix it.", "type": "text"},
            ],
            "user",
        ),
        said([thought, {"type": "text", "text": "A"}]),
        said([{"type": "text", "text": "Go on.", **MARK}], "user"),
        said("Plan mode is on.", "system"),
    ]
    assert read(ANTHROPIC, plain)[1].seals == read(ANTHROPIC, dressed)[1].seals
    assert read(ANTHROPIC, plain)[1].seals[-1] != read(ANTHROPIC, [*plain, said("More.", "user")])[1].seals[-1]


ITEM = st.sampled_from(
    [
        FIRST,
        said("A"),
        said("Use tabs.", "developer"),
        {"type": "reasoning", "summary": []},
        *({"type": "function_call", "call_id": id, "name": "bash", "arguments": "{}"} for id in "ab"),
        *({"type": "function_call_output", "call_id": id, "output": "ok"} for id in "ab"),
        {"role": "assistant", "content": [7]},
    ]
)


@given(
    st.lists(st.tuples(st.integers(0, 4), st.lists(ITEM, max_size=8)), max_size=8), st.sampled_from([CHAT, RESPONSES])
)
def test_what_was_read_before_never_changes_what_a_request_means(edits, dialect):
    reader, items = ConversationReader(), []
    for removed, added in edits:
        items = items[: len(items) - removed] + added
        assert read(dialect, items, reader)[1] == read(dialect, items)[1]


def test_unknown_fields_and_half_an_emoji_survive_a_cut():
    kept = said([{"type": "thinking", "thinking": "", "signature": "s"}, {"type": "future", "x": "\ud83d"}]) | {"y": 1}
    sent = cut_to_last_step(ANTHROPIC, [FIRST, said("\ud83d"), FIRST, kept, FIRST], future={"z": [10**30, "\udc00"]})
    assert sent["future"] == {"z": [10**30, "\udc00"]}
    assert sent["messages"][2:] == [kept | {"content": kept["content"][1:]}, FIRST]


def test_system_messages_outlast_a_cut_within_a_budget_and_stand_after_the_blocks():
    effort = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    reminders = [said(f"{number} " * 3_000, "system") for number in range(4)]
    steps = [message for system in (effort, *reminders) for message in (said("A"), FIRST, system)]
    sent = cut_to_last_step(ANTHROPIC, [FIRST, said("Linux", "system"), *steps, said("Z"), FIRST])["messages"]
    assert [block["text"] for block in sent[1]["content"]] == ["ONE", "TWO"]
    assert sent[2:] == [said("Linux", "system"), effort, *reminders[2:], said("Z"), FIRST]


def test_with_four_marks_in_the_tail_the_clients_last_stays():
    marked = said([{"type": "text", "text": letter, **MARK} for letter in "abcd"], "user")
    sent = cut_to_last_step(ANTHROPIC, [FIRST, said("A"), FIRST, said("B"), marked])["messages"]
    assert ["cache_control" in block for block in sent[1]["content"] + sent[-1]["content"]] == [0, 1, 0, 1, 1, 1]


@pytest.mark.parametrize("dialect", [CHAT, RESPONSES])
@pytest.mark.parametrize(
    ("model", "marks"), [("gpt-5", 0), ("gpt-35-turbo", 0), ("qwen3", 0), ("gpt-5.6", 1), ("gpt-6", 1)]
)
def test_only_models_that_need_it_get_openais_breakpoint(dialect, model, marks):
    sent = cut_to_last_step(dialect, [FIRST, said("A"), FIRST, said("B"), FIRST], model=model)
    assert json.dumps(sent).count("prompt_cache_breakpoint") == marks


def test_chat_keeps_the_reasoning_that_providers_require_and_drops_claudes():
    call = {"id": "c", "function": {"name": "bash", "arguments": "not JSON"}}
    required = {"role": "assistant", "tool_calls": [call], "reasoning_content": "Hm."}
    signed = {"thinking_blocks": [{"signature": "s"}], "reasoning_details": [{"format": "anthropic-claude-v1"}]}
    result = {"role": "tool", "tool_call_id": "c", "content": "ok"}
    sent = cut_to_last_step(CHAT, [FIRST, said("A"), FIRST, required | signed, result])
    assert sent["messages"][-2:] == [required, result]


def test_a_late_result_brings_its_dropped_call_back():
    call = {"type": "function_call", "call_id": "a", "name": "exec", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "a", "output": "ok"}
    sent = cut_to_last_step(RESPONSES, [FIRST, call | {"id": "fc"}, result, said("Waiting."), result])
    assert sent["input"][-3:] == [said("Waiting."), call, result]


def test_anthropics_running_totals_are_read_as_such():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 90, "output_tokens": 1}
    events = [
        {"type": "message_start", "message": {"id": "msg", "usage": usage}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hi \ud83d"}},
        {"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": 7}},
    ]
    stream = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events) + 'data: {"torn'
    answer = ANTHROPIC.answer(events_in(stream.encode()))
    assert (answer.id, answer.usage, answer.text) == ("msg", Usage(3, 7, 90), "Hi \ufffd")


@given(st.integers(1, 200))
def test_a_stream_is_the_same_however_it_is_split(size):
    kinds = ("response.created", "response.output_text.delta", "response.failed")
    stream = b": hello\n\n" + "".join(f'event: {kind}\r\ndata: {{"type": "{kind}"}}\r\n\r\n' for kind in kinds).encode()
    preamble = Preamble(is_repeat=False)
    assert b"".join(preamble.passing(stream[at : at + size]) for at in range(0, len(stream), size)) == stream


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("prompt is too long: 201000 tokens > 200000 maximum", "overflow"),
        ("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000", "overflow"),
        ("This model's maximum context length is 32768 tokens.", "overflow"),
        ("the request exceeds the available context size, try increasing it", "overflow"),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", "overflow"),
        ("Input is too long for requested model.", "overflow"),
        ("max_tokens: 200000 > 64000, which is the maximum allowed number of output tokens", "other"),
        ("context_management: Extra inputs are not permitted", "other"),
        ("Your credit balance is too low.", None),
    ],
)
def test_an_overflow_is_told_from_other_errors(error, kind):
    assert refusal_in(400, error) == kind
