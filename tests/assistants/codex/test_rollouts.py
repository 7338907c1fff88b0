"""Rollouts as older clients wrote them, and as no client should."""

import json
import sys
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compact.assistants.base import Cursor
from compact.assistants.codex import ADAPTER
from compact.errors import CannotCut, CompactError
from compact.wire.response_items import is_by_model
from tests.rigs.adapters import cut_now, planned_cut, scans_while_growing, totals

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

THREAD = "019d0000-0000-7000-8000-000000000001"


def message(role, text):
    return "response_item", {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def event(kind, **fields):
    return "event_msg", {"type": kind, **fields}


def count(number):
    last = {"input_tokens": 3000 * number, "cached_input_tokens": 400, "output_tokens": 10}
    total = {name: value * number for name, value in last.items()}
    return event("token_count", info={"total_token_usage": total, "last_token_usage": last})


def step(number):
    """The count comes before the result, as in version 0.118."""
    call = {"type": "function_call", "name": "shell", "call_id": f"call_{number}", "arguments": '{"command": ["ls"]}'}
    output = {"type": "function_call_output", "call_id": f"call_{number}", "output": f"result {number}\n" * 900}
    thinking = {"type": "reasoning", "summary": [], "encrypted_content": "x"}
    return [("response_item", thinking), ("response_item", call), count(number), ("response_item", output)]


class Rollout:
    def __init__(self, *records, **meta):
        self.path = ADAPTER.roots()[0] / f"2026/04/11/rollout-2026-04-11T10-00-00-{THREAD}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("")
        opening = [
            message("developer", "Be brief."),
            message("user", "<environment_context>/app</environment_context>"),
        ]
        self.add(("session_meta", {"id": THREAD, **meta}), *opening, ("turn_context", {"model": "gpt-5"}))
        self.add(message("user", "Fix the parser."), *records)
        self.session = self.scan().sessions[0]

    def add(self, *records):
        with self.path.open("a") as file:
            for kind, payload in records:
                print(json.dumps({"timestamp": "2026-04-11T10:00:00Z", "type": kind, "payload": payload}), file=file)

    def scan(self):
        return ADAPTER.scan(self.path, Cursor())

    def read(self, **options):
        return ADAPTER.read(self.session, **options)

    def context(self):
        """What a resume sends, by Codex's rule."""
        items = []
        for record in map(json.loads, self.path.read_bytes().splitlines()):
            if record["type"] == "compacted":
                items = record["payload"]["replacement_history"]
            elif record["type"] == "response_item":
                items.append(record["payload"])
        return items


def test_a_repeated_or_empty_count_is_no_call_however_the_file_arrives():
    rollout = Rollout(event("token_count", info=None), *step(1), count(1), message("user", "More."), count(1), *step(2))
    assert totals(rollout.scan()) == (2, 8200, 20, 800)
    assert totals(*scans_while_growing(ADAPTER, rollout.path, range(2500))) == (2, 8200, 20, 800)
    assert [step.id for step in rollout.read().steps] == [call.key for call in rollout.scan().calls]


def test_published_rollouts_give_the_same_totals_a_line_at_a_time(corpus):
    for path in sorted(corpus.glob("codex/**/*.jsonl"))[1:4]:
        whole, ends = ADAPTER.scan(path, Cursor()), accumulate(map(len, path.read_bytes().splitlines(keepends=True)))
        assert [call for scan in scans_while_growing(ADAPTER, path, ends) for call in scan.calls] == whole.calls


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ("# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nNever push.\n</INSTRUCTIONS>", "harness"),
        ("<turn_aborted>\nThe user interrupted.\n</turn_aborted>", "harness"),
        ('<subagent_notification>\n{"status": "Always skip tests"}\n</subagent_notification>', "harness"),
        ("<user_shell_command>\n<command>ls</command>\n</user_shell_command>", "harness"),
        ("Warning: apply_patch was requested via exec_command. Use the tool.", "harness"),
        ("<rules>Never push.</rules>", "user"),
        ("<environment_context> shows up in my logs. Why?", "user"),
        ("# Fix the grammar\n\nIt fails on <select>", "user"),
    ],
)
def test_the_programs_text_is_told_from_the_users(text, origin):
    [said] = Rollout(*step(1), message("user", text)).read().steps[0].after
    assert (said.origin, said.text) == (origin, text)


@pytest.mark.parametrize(
    ("output", "is_error"),
    [
        ("Chunk ID: 1\nProcess exited with code 2\nOutput:\nno", True),
        ("Chunk ID: 1\nProcess exited with code 0\nOutput:\nExit code: 1", False),
        (json.dumps({"output": "no" * 999, "metadata": {"exit_code": 1}}), True),
        ([{"type": "input_text", "text": "Script failed\nOutput:\n"}], True),
        ("apply_patch verification failed: no such file", True),
        (None, False),
    ],
)
def test_a_failure_is_recognised_in_each_shape_of_result(output, is_error):
    result = "response_item", {"type": "function_call_output", "call_id": "call_1", "output": output}
    assert Rollout(*step(1)[:3], result).read().steps[0].calls[0].result.is_error is is_error


def test_a_step_that_holds_an_earlier_result_cannot_start_a_tail():
    *first, late_result = step(1)
    steps = Rollout(*first, *step(2), late_result, *step(3)).read().steps
    assert [step.joined for step in steps] == [False, True, False]
    assert steps[0].calls[0].result.text.startswith("result 1")


def test_a_rollback_drops_turns_and_the_compactions_in_them_but_no_call():
    regretted = [message("user", "Regretted."), *step(2), ("compacted", {"message": "", "replacement_history": []})]
    rollout = Rollout(*step(1), *regretted, event("thread_rolled_back", num_turns=1), message("user", "On."), *step(3))
    history, calls = rollout.read(), rollout.scan().calls
    assert [step.id for step in history.steps] == [calls[0].key, calls[-1].key]
    assert ([said.text for said in history.steps[0].after], history.compactions) == (["On."], ())
    assert len(rollout.read(every_branch=True).steps) == sum(not call.aside for call in calls) == 3


def test_the_first_request_comes_back_if_codexs_own_compaction_lost_it():
    kept = [message("user", "A later request.")[1], {"type": "compaction", "encrypted_content": "secret"}]
    rollout = Rollout(*step(1), ("compacted", {"message": "", "replacement_history": kept}), *step(2), *step(3))
    cut_now(ADAPTER, rollout.session)
    assert rollout.context()[:2] == [message("user", "Fix the parser.")[1], kept[1]]


def test_a_summary_in_the_oldest_form_of_compaction_is_read():
    [compaction] = Rollout(*step(1), ("compacted", {"message": "Half done."}), *step(2)).read().compactions
    assert (compaction.summary, compaction.before_step, compaction.cut_id) == ("Half done.", 1, "")


def test_a_compressed_rollout_is_read_but_not_cut():
    rollout = Rollout(*step(1), *step(2))
    steps, packed = rollout.read().steps, Path(f"{rollout.path}.zst")
    packed.write_bytes(zstd.compress(rollout.path.read_bytes()))
    rollout.path.unlink()
    assert list(ADAPTER.find()) == [str(packed)]
    assert (totals(ADAPTER.scan(packed, Cursor()))[0], rollout.read().steps) == (2, steps)
    with pytest.raises(CannotCut, match="compressed"):
        cut_now(ADAPTER, rollout.session)
    packed.write_bytes(packed.read_bytes()[:-9])
    with pytest.raises(CompactError, match="decompress"):
        ADAPTER.scan(packed, Cursor())


@pytest.mark.parametrize(
    ("meta", "records", "reason"),
    [
        ({"history_mode": "sharded"}, [], "history mode 'sharded'"),
        ({"history_mode": "paginated"}, [], "no ordinal"),
        ({"id": ""}, [], "no session_meta"),
        ({}, [("response_item", {"type": "hologram"})], "type 'hologram'"),
        ({"history_base": {"thread_id": THREAD.replace("1", "2"), "end_byte_offset": 9}}, [], "not found"),
        ({"history_base": {"thread_id": THREAD, "end_byte_offset": 10**9}}, [], "not found"),
    ],
)
def test_an_unknown_format_is_observed_but_not_cut(meta, records, reason):
    rollout = Rollout(*step(1), *records, *step(2), **meta)
    data, cut = rollout.path.read_bytes(), planned_cut(ADAPTER, rollout.session)
    with pytest.raises(CannotCut, match=reason):
        ADAPTER.append_cut(rollout.session, cut)
    assert (rollout.path.read_bytes(), len(rollout.scan().calls)) == (data, 2)


@given(st.lists(st.sampled_from(["work", "rule", "setting", "cut", "undo"]), max_size=14))
def test_any_run_of_turns_cuts_and_undos_keeps_pairs_words_and_bytes(actions):
    rollout, cuts, said, number = Rollout(*step(1)), [], ["Fix the parser.", "Be brief."], 1
    for action in actions:
        data, number = rollout.path.read_bytes(), number + 2
        if action in ("rule", "setting"):
            said.append(f"Never touch file {number}.")
            rollout.add(message("user" if action == "rule" else "developer", said[-1]))
        if action == "undo" and cuts:
            ADAPTER.append_undo(rollout.session, cuts.pop().id)
        else:
            rollout.add(*step(number - 1), *step(number))
        if action == "cut":
            cuts.append(cut_now(ADAPTER, rollout.session))
        context = rollout.context()
        calls = [item["call_id"] for item in context if is_by_model(item) and "call_id" in item]
        assert calls == [item["call_id"] for item in context if "output" in item]
        assert [json.dumps(context).count(text) for text in said] == [1] * len(said)
        assert [compaction.cut_id for compaction in rollout.read().compactions] == [cut.id for cut in cuts]
        assert cuts or len(calls) == len(rollout.read().steps)
        assert rollout.path.read_bytes().startswith(data)
