import pytest

from tests.rigs.program import compact, compact_json
from tests.rigs.transcripts import long_session


def reason_at(threshold):
    return compact_json("apply", "last", "--policy", "cliff", "--dry-run", "--threshold", threshold)["reason"]


@pytest.mark.parametrize("typed", ["80k", "80.0K", "0.08M", "80,000", "80_000"])
def test_a_threshold_can_be_typed_as_the_screen_shows_it(typed):
    long_session(5)
    assert reason_at(typed) == reason_at("80000") != reason_at("90000")


@pytest.mark.parametrize("typed", ["0", "-5", "80.5", "8,0k", "50%", "", "9" * 40])
def test_a_threshold_that_is_no_size_is_refused(typed):
    assert "such as 80000 or 80K" in compact("apply", "last", "--threshold", typed, status=2).output
