from tests.rigs.program import compact
from tests.rigs.transcripts import long_session


def test_filters_that_match_nothing_are_named_instead_of_the_folders(tmp_path):
    assert "Looked in" in compact("report", "--since", "2999-01-01").stdout
    long_session(steps=2)
    said = compact("report", "--since", "2999-01-01", "--project", tmp_path).stdout
    assert f"No calls were made in {tmp_path} since 2999-01-01." in said
