"""What is particular to a context engine, whose cuts Hermes stores."""

import json

from compact.assistants.hermes import home_dir
from compact.hooks.hermes import before_call
from tests.hooks.sessions import configure
from tests.rigs.plugged import Hermes, assert_append_only, marks, needles, output, write_json
from tests.rigs.scripted import say

CLIFF = 'policy = "cliff"\nthreshold_tokens = 22000\n'


def test_cuts_under_new_session_ids_stay_one_session_whose_epochs_hold_the_right_calls(provider):
    configure(CLIFF)
    hermes, config = Hermes(provider), home_dir() / "config.yaml"
    write_json(config, json.loads(config.read_text()) | {"compression": {"in_place": False}})
    turn = hermes.with_plugin().ask("Count", *map(output, range(1, 12)), say("Counted."))
    assert_append_only(turn.requests)
    assert len(hermes.history().steps) == 12
    carried = [tuple(marks(request)) for request in turn.requests]
    epochs = json.loads(hermes.compact("epochs", "last", "--json"))["epochs"]
    assert [epoch["calls"] for epoch in epochs] == [carried.count(cut) for cut in dict.fromkeys(carried)]
    assert len(epochs) > 2


def test_an_overflow_is_answered_with_a_cut(provider):
    configure('policy = "cliff"')
    provider.window_tokens = 25_000
    turn = Hermes(provider).with_plugin().ask("Count", *map(output, range(1, 9)), say("Counted."))
    assert any("context window" in request.rejection for request in turn.requests)
    assert marks(turn.requests[-1]) and needles(turn.requests[-1])[-1] == 8


def test_a_message_typed_during_a_turn_outlasts_the_result_that_carried_it(provider):
    hermes = Hermes(provider)
    turn = hermes.ask("Count", *map(output, range(1, 9)), say("Counted."))
    configure(CLIFF)
    first = hermes.history().steps[0].calls[0]
    typed = "\n\n[OUT-OF-BAND USER MESSAGE — a direct message]\nUse tabs from now on.\n[/OUT-OF-BAND USER MESSAGE]"
    question = {"session_id": turn.session_id, "transcript_path": str(home_dir() / "state.db")}
    answer = before_call("hermes", question | {"steered": {first.id: first.result.text + typed}})
    assert "\nUse tabs from now on.\n" in answer["rewrite"]["front"][-1]["content"]
