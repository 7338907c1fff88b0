"""Changes that reach a running turn, a change of model and a provider's refusal, with the real clients."""

import pytest

from compact.cutting.controls import load_controls
from compact.cutting.refusals import blames_the_request
from compact.locations import config_file
from tests.hooks.sessions import configure
from tests.rigs.plugged import Hermes, OldPi, OpenCode, OpenCode2, Pi, marks, needles, output
from tests.rigs.scripted import Rejected, run, say

CLIFF = 'policy = "cliff"\nthreshold_tokens = 22000\n'


def kind_name(kind):
    return kind.__name__


def needs_reasoning(request):
    if any(item.get("tool_calls") and not item.get("reasoning_content", "").strip() for item in request.items):
        raise Rejected("The `reasoning_content` in the thinking mode must be passed back to the API.")


def refuses_cuts(request):
    if marks(request):
        raise Rejected("Computer says no.")


@pytest.mark.parametrize("kind", [OpenCode, OpenCode2, Pi, Hermes], ids=kind_name)
def test_a_policy_chosen_during_a_turn_cuts_its_next_call_and_keeps_the_reasoning_that_a_model_needs(provider, kind):
    configure('policy = "none"')
    provider.check = needs_reasoning
    choose = run(f"printf '{CLIFF}' > {config_file()}")
    client = kind(provider, model="deepseek-v4-pro").with_plugin()
    turn = client.ask("Count", *map(output, range(1, 9)), choose, output(9), say("Counted."))
    assert [bool(marks(request)) for request in turn.requests] == [False] * 9 + [True] * 2
    assert not any(request.rejection for request in turn.requests)
    assert kind in (OpenCode, OpenCode2) or turn.stderr.count("compact: Cut ") == 1


@pytest.mark.parametrize("kind", [OpenCode2, Pi, OldPi, Hermes], ids=kind_name)
def test_a_refused_cut_is_taken_back_and_the_turn_goes_on(provider, kind):
    configure(CLIFF)
    provider.check = refuses_cuts
    client = kind(provider).with_plugin()
    turn = client.ask("Count", *map(output, range(1, 10)), say("Counted."))
    assert provider.rejections.count("Computer says no.") == 1 and needles(turn.requests[-1]) == [*range(1, 10)]
    assert client.cut_states() == ["undone"] and [refusal.model for refusal in load_controls().refusals] == ["gpt-5"]
    assert kind is OpenCode2 or turn.stderr.count("The provider refused a cut") == 1


@pytest.mark.parametrize("kind", [OpenCode, Pi], ids=kind_name)
def test_a_switch_of_model_is_cut_before_its_first_call_by_the_new_models_rule(provider, kind):
    configure('policy = "auto"\nwindow_tokens = 200000\n')
    bulk = [run(f"seq {part}0001 {part}1900 | sed s/$/-and-some-more/") for part in range(1, 6)]
    first = kind(provider, model="deepseek-v4-pro").with_plugin().ask("Count", *bulk, say("Counted."))
    [request] = kind(provider, model="gpt-5").ask("Go on", session=first.session_id, flags=_model(kind)).requests
    assert not marks(first.requests[-1]) and marks(request) and request.body["model"] == "gpt-5"
    assert not any(item.get("reasoning_content", "").strip() for item in request.items)


def _model(kind):
    return ("--model", "loopback/gpt-5") if kind is OpenCode else ()


@pytest.mark.parametrize(
    ("words", "status", "is_blamed"),
    [
        ("Computer says no.", 400, True),
        ('API Error: 400 {"type": "invalid_request_error"}', 0, True),
        ("500 Conversation roles must alternate", 0, True),
        ("400 prompt is too long: 201,000 tokens", 0, False),
        ("Your credit balance is too low", 400, False),
        ("API key not valid.", 400, False),
        ('401 {"type": "invalid_request_error"}', 0, False),
        ("Slow down.", 429, False),
        ("Internal error", 500, False),
        ("Connection error.", 0, False),
        ("", 0, False),
    ],
)
def test_only_a_fault_of_the_request_is_blamed_on_a_cut(words, status, is_blamed):
    assert blames_the_request(words, status) == is_blamed


def test_pi_answers_the_commands_without_a_call(provider):
    configure(CLIFF)
    pi = Pi(provider).with_plugin()
    session = pi.ask("Count", *map(output, range(1, 9)), say("Counted.")).session_id
    (pi.project / "my notes.md").write_text("Tabs only.")
    seen = len(provider.requests)
    commands = ("pin my notes.md", f"pin --project {'Long words. ' * 40}", "unpin @missing", "kept", "undo", "undo")
    typed = [f"/compact:{command}" for command in commands]
    said = pi.run(*pi.arguments(typed[0], session, ()), *typed[1:]).stderr.split("compact: ")[1:]
    beginnings = ("Pinned for session", "Pinned for the project", "No pins match", "20", "Undid", "This session has no")
    assert [text.startswith(start) for text, start in zip(said, beginnings, strict=True)] == [True] * 6
    assert "the file" in said[0] and "needle-$((1*1001))" in said[3] and len(provider.requests) == seen
