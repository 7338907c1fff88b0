import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from compact.history.accesses import Edit, Read, accesses
from compact.history.context import context_of
from compact.history.cuts import Cut, NoCut
from compact.history.refs import resolve
from compact.history.situation import Budget, Cache, Situation
from compact.history.speeds import seconds_as_prices
from compact.history.steps import ToolCall, ToolResult
from compact.history.usage import Prices, Seconds, Usage
from compact.policies.auto import AutoSettings, decide, threshold
from compact.policies.auto.files import File
from compact.policies.auto.names import names_in
from tests.rigs.histories import history, step, tool

OPUS = Prices(input=5, output=25, cache_read=0.5, cache_write=6.25, cache_write_1h=10)
CHEAP_READS = replace(OPUS, cache_read=0.05)
WARM, COLD = Cache(3600, idle_seconds=600), Cache(3600, idle_seconds=3601)
SOURCE = ["def parse_header(line):", "    name, value = line.split(':')", "    return name, value", "", "LIMIT = 10"]


def noise(count, start=0):
    """Steps of 1,000 tokens each, after a fixed prompt of 30,000."""
    call = tool("Bash", "some output\n" * 260, command="make")
    return [step(n, call, usage=Usage(30_000 + 1_000 * n)) for n in range(start, start + count)]


def situation(steps, cut=None, **fields):
    return Situation(context_of(history(*steps), cut), **{"prices": OPUS, "cache": WARM} | fields)


def ask(steps, settings=None, **fields):
    return decide(situation(steps, **fields), settings or AutoSettings())


def block_of(*steps):
    return ask([*steps, *noise(8, start=100)], forced=True).blocks[0]


def read(lines, first=1, path="/projects/app/parser.py"):
    return tool("Read", "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines, first)), file_path=path)


def edit(old, new, path="/projects/app/parser.py", **more):
    return tool("Edit", file_path=path, old_string=old, new_string=new, **more)


def test_a_warm_cache_is_broken_only_when_that_repays():
    assert "would repay in" in ask(noise(20)).reason
    cut = ask(noise(60))
    assert isinstance(cut, Cut) and "repays the cache rewrite in" in cut.reason


def test_cheaper_reads_put_the_cut_off():
    assert isinstance(ask(noise(60), prices=CHEAP_READS), NoCut)


def test_a_cold_cache_is_cut_sooner_but_a_small_context_never():
    assert "the cache is cold" in ask(noise(20), cache=COLD).reason
    assert "below the threshold" in ask(noise(10), cache=COLD).reason


def test_at_a_boundary_it_waits_for_the_cache_to_expire_unless_the_cut_pays_even_so():
    waiting = ask(noise(20), moment="boundary")
    assert "waiting for the cache to expire" in waiting.reason
    later = replace(WARM, idle_seconds=WARM.idle_seconds + waiting.retry_after_seconds)
    assert isinstance(ask(noise(20), moment="boundary", cache=later), Cut)
    assert isinstance(ask(noise(100), moment="boundary"), Cut)


def test_unknown_prices_are_named_as_such():
    assert all("typical price ratios" in ask(noise(count), prices=None).reason for count in (20, 60))


def test_a_configured_threshold_is_honoured_both_ways():
    assert isinstance(ask(noise(100), AutoSettings(threshold_tokens=150_000), cache=COLD), NoCut)
    assert ask(noise(20), AutoSettings(threshold_tokens=45_000), prices=CHEAP_READS).tokens_after < 45_000
    assert "minimum gain" in ask(noise(6), AutoSettings(threshold_tokens=31_000)).reason


def test_a_nearly_full_window_is_cut_whatever_that_costs():
    free_reads = replace(OPUS, cache_read=0)
    assert "never" in ask(noise(40), prices=free_reads).reason
    assert "fill the window" in ask(noise(40), prices=free_reads, budget=Budget(100_000, 20_000)).reason


@given(st.integers(0, 40), st.sampled_from([WARM, COLD]), st.sampled_from(["boundary", "resume", "mid_turn"]))
def test_it_never_cuts_below_its_threshold(count, cache, moment):
    now = situation(noise(count), cache=cache, moment=moment)
    assert isinstance(decide(now, AutoSettings()), NoCut) or now.context.tokens >= threshold(now, AutoSettings())


def test_an_excerpt_shows_the_file_as_it_is_after_the_edits():
    block = block_of(step(1, read(SOURCE, first=40)), step(2, edit("split(':')", "split(':', 1)\n    check(name)")))
    assert (
        "Edited: /projects/app/parser.py\nlines 40–45:\n  def parse_header(line):\n"
        "      name, value = line.split(':', 1)\n      check(name)\n      return name, value\n\n  LIMIT = 10"
    ) in block


def test_a_failed_edit_changes_nothing():
    assert "LIMIT = 10" in block_of(step(1, read(SOURCE)), step(2, edit("LIMIT = 10", "LIMIT = 99", error=True)))


def test_the_working_set_is_carried_across_cuts():
    found = tool("Bash", "src/net/socket.py:9:class RetryBudget:", command="cd src && grep -rn Retry .")
    steps = [step("a", read(SOURCE)), step("b", edit("10", "20"), found), *noise(8)]
    cut = None
    for start in (8, 16, 24):
        cut = decide(situation(steps, cut, forced=True), AutoSettings())
        steps += noise(8, start)
    assert "  LIMIT = 20" in cut.blocks[0]
    assert "In the output of grep: RetryBudget src/net/socket.py" in cut.blocks[0]


def test_the_budget_goes_to_the_file_being_edited():
    def code(name):
        return [line for n in range(60) for line in (f"def {name}_{n}(argument):", *["    pass  # " + name] * 4, "")]

    steps = [step(name, read(code(name), path=f"/{name}.py")) for name in ("hot", "cold", "colder")]
    steps.append(step("e", edit("hot_30(argument)", "hot_30(argument, flag)", path="/hot.py")))
    block = ask([*steps, *noise(6)], AutoSettings(working_set_chars=6_000), forced=True).blocks[0]
    assert "  def hot_30(argument, flag):" in block and len(block) < 5_000


def test_the_open_error_stays_until_the_command_is_run_again():
    output = "FAILED test_one\n" + "trace\n" * 900 + "KeyError: 'name'"
    failed = step(1, tool("Bash", output, error=True, command="pytest"))
    steps = [failed, *noise(8, start=100)]
    cut = ask(steps, forced=True)
    assert "  FAILED test_one" in cut.blocks[0] and "  KeyError: 'name'" in cut.blocks[0]
    assert output in [resolve(history(*steps), stub) for stub in cut.stubs]
    assert "  KeyError: 'name'" not in block_of(failed, step(2, tool("Bash", command="pytest")))


@pytest.mark.parametrize(
    "calls",
    [
        [tool("TodoWrite", todos=[{"content": "Port the lexer", "status": "in_progress"}])],
        [tool("update_plan", plan=[{"step": "Port the lexer", "status": "in_progress"}])],
        [
            tool("TaskCreate", "Task #7 created", subject="Port the lexer"),
            tool("TaskUpdate", taskId="7", status="in_progress"),
        ],
    ],
)
def test_the_task_list_is_kept(calls):
    tasks = block_of(step(1, *calls)).partition("The task list:\n")[2]
    assert tasks.startswith("  [in_progress]") and "Port the lexer" in tasks


PATCH = "*** Begin Patch\n*** Update File: a.py\n@@ def f():\n keep\n-old\n+new\n*** End Patch\n"
THREE_LINES = Read("/app/a.py", 7, ("one", "", "  two"))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (tool("Read", "  7→one\n  8→\n  9→  two\n\n<system-reminder>x", file_path="/app/a.py"), THREE_LINES),
        (tool("read", "<path>a</path>\n<content>7: one\n8: \n9:   two\n\n(End)", filePath="a.py"), THREE_LINES),
        (tool("read", "one\r\n\r\n  two\r\n[Showing lines 7-9]", path="a.py", offset=7), THREE_LINES),
        (tool("exec_command", "Wall time: 0\nOutput:\none\n\n  two\n", cmd="sed -n '7,9p' a.py"), THREE_LINES),
        (tool("Bash", "7\tone\n8\t\n9\t  two", command="nl -ba a.py | sed -n '7,9p'"), THREE_LINES),
        (tool("read_file", json.dumps({"content": "7|one\n8|\n9|  two", "total_lines": 9}), path="a.py"), THREE_LINES),
        (tool("terminal", json.dumps({"output": "one", "exit_code": 0}), command="cat a"), Read("/app/a", 1, ("one",))),
        (tool("bash", '{"output": "dist"}', command="cat a"), Read("/app/a", 1, ('{"output": "dist"}',))),
        (tool("edit", path="a.py", oldText="old", newText="new"), Edit("/app/a.py", "old", "new")),
        (tool("apply_patch", input=PATCH), Edit("/app/a.py", "keep\nold", "keep\nnew")),
        (tool("exec", input=f"tools.apply_patch({json.dumps(PATCH)})"), Edit("/app/a.py", "keep\nold", "keep\nnew")),
        (tool("Read", "File unchanged since last read.", file_path="a.py"), None),
        (tool("Bash", "a\nb\nc", command="cat a.py | sort"), None),
    ],
)
def test_each_assistants_reads_and_edits_are_understood(call, expected):
    assert list(accesses(call, "/app")) == ([expected] if expected else [])


@given(st.text("ab\n", min_size=1), st.lists(st.tuples(st.text("ab\n", min_size=1), st.text("ab\n"), st.booleans())))
def test_edits_apply_as_they_do_on_disk(text, edits):
    file = File()
    file.take(Read("a", 1, tuple(text.split("\n"))), 0)
    for old, new, everywhere in edits:
        if old in text:
            text = text.replace(old, new, -1 if everywhere else 1)
            file.take(Edit("a", old, new, everywhere), 0)
    assert "\n".join(file.sheets[0].lines) == text
    assert len(file.sheets[0].last_seen) == len(file.sheets[0].lines)


def test_lines_lose_their_numbers_when_something_else_changed_the_file():
    file = File()
    file.take(Read("a", 1, ("a", "b", "c", "d")), 1)
    file.take(Read("a", 1, ("new", "a")), 0)
    assert [(sheet.lines[-2:], sheet.is_numbered) for sheet in file.sheets] == [
        (["new", "a"], True),
        (["c", "d"], False),
    ]


def test_names_are_compound_words_without_their_markup():
    text = r"See https://x.org/docs, diff a/src/app.py </tool_use> ...rest.of plainword parseArgs\nMAX_SIZE 1.20.300"
    assert names_in(text) == ("src/app.py", "rest.of", "parseArgs", "MAX_SIZE")
    assert names_in("\x1b[2manalyzeSession\x1b[22m") == ("analyzeSession",)


ODD_VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.just(PATCH),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["content", "status"]), inner),
    max_leaves=4,
)
KEYS = "file_path offset command workdir content edits old_string new_string input plan todos taskId subject"
NAMES = "Read Write Edit Bash apply_patch TodoWrite TaskUpdate ExitPlanMode Agent"


@given(st.sampled_from(NAMES.split()), st.dictionaries(st.sampled_from(KEYS.split()), ODD_VALUES), st.text())
def test_malformed_tool_calls_do_not_stop_a_cut(name, arguments, result):
    assert block_of(step(1, ToolCall("id", name, {"path": "a.py"} | arguments, ToolResult(result))))


def test_pieces_of_urls_and_cut_off_words_are_no_names():
    text = "https://x.org/a_b/c?next_page=2 redirect%2Fsome_where parse_hea… …der_line long_nam... max_size_ __init__"
    assert names_in(text) == ("__init__",)


def test_polling_calls_leave_no_trace():
    block = block_of(step(1, tool("write_stdin", "FAILED test_paging", session_id=41, chars="", label="poll_label")))
    assert "test_paging" in block and "write_stdin" not in block and "poll_label" not in block


@pytest.mark.parametrize("distance", [20, 200])
def test_an_excerpt_starts_at_the_definition_that_it_is_in(distance):
    body = [f"        total_{n} = compute({n})" if n % 6 else "" for n in range(1, distance)]
    source = ["class Pager:", "    def next_page(self):", *body, "        return stale_cursor"]
    steps = [step(1, read(source)), step(2, edit("stale_cursor", "fresh_cursor")), *noise(8)]
    block = ask(steps, AutoSettings(working_set_chars=5_000), forced=True).blocks[0]
    excerpts = block.partition("\nEdited: /projects/app/parser.py\n")[2].split("\n")
    assert (
        excerpts[1].strip().startswith(("class Pager:", "def next_page"))
        and "          return fresh_cursor" in excerpts
    )


def test_earlier_conclusions_are_kept_before_remarks_in_passing():
    conclusion = "The cache is not at fault: each hook is a fresh process, so nothing stale can survive between them."
    remarks = [step(n, tool("Bash"), text="Now let me run the tests again:") for n in range(200)]
    turns = [step(f"t{n}", text="Done.", user="Go on.") for n in range(4)]
    block = block_of(step("c", tool("Bash"), text=conclusion), *remarks, *turns)
    assert conclusion in block and block.count("Now let me run") <= 1


def test_a_note_after_a_failure_is_kept_before_other_notes():
    def note(n):
        return " ".join(f"word{n}x{m}" for m in range(20))

    steps = [step(n, tool("Bash", error=n == 20), text=note(n)) for n in range(80)]
    block = block_of(*steps, *(step(f"t{n}", text="Done.", user="Go on.") for n in range(4)))
    assert note(21) in block and note(22) not in block


@pytest.mark.parametrize("command", ["mix credo --strict", "go test -run 'A(B|C)$'", 'pytest -k "a; it\'s > b"'])
def test_the_commands_that_check_the_work_are_named_whole(command):
    check = tool("Bash", command=f"cd /projects/app && {command} 2>&1 | tail -5")
    assert f"\n  {command}  (2 times)" in block_of(step(1, check), step(2, check))


def timed(count, slowdown):
    """On a server that takes 2 ms for a new token, and `slowdown` seconds more for each token before it."""
    steps = noise(count)
    usages = [Usage(1_000, 1, one.usage.prompt_tokens - 1_000) for one in steps]
    seconds = [Seconds(1_000 * (0.002 + slowdown * (usage.prompt_tokens - 500)), 0) for usage in usages]
    seconds[-2] = Seconds(500, 0)  # The machine was busy.
    return [replace(one, usage=usage, seconds=took) for one, usage, took in zip(steps, usages, seconds, strict=True)]


def test_without_a_price_the_servers_times_decide():
    prices = seconds_as_prices(timed(60, 1e-6), 10_000)
    assert (prices.cache_read, prices.cache_write) == pytest.approx((1e6 * 1e-6 * 1_000, 1e6 * (0.002 + 1e-6 * 5_000)))
    cut = ask(timed(120, 1e-6), prices=None, budget=Budget(1_000_000))
    assert isinstance(cut, Cut) and "the server's own times" in cut.reason
    assert "repay never" in ask(timed(120, 0), prices=None, budget=Budget(1_000_000)).reason
    assert isinstance(ask(timed(120, 0), budget=Budget(1_000_000)), Cut)
