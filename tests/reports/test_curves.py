import time

from compact.reports.accounts import family_report
from compact.reports.curves import curve_of, epoch_at, stages_of
from compact.sessions.intake import catch_up
from compact.workspace import open_workspace
from tests.rigs.transcripts import Transcript, usage


def test_the_curve_counts_calls_as_epochs_do_and_needs_no_transcript():
    transcript = Transcript(at=time.time() - 1_000)
    transcript.user("Go.")
    transcript.assistant("One.", used=usage(8_000))
    transcript.assistant("Stripped of its usage.", used={})
    transcript.assistant("Two.", used=usage(9_000, read=8_000))
    transcript.compact_natively("So far.")
    transcript.assistant("Three.", used=usage(6_000, read=1_000))
    with open_workspace(policy="cliff", threshold_tokens=50_000) as workspace:
        catch_up(workspace)
        transcript.path.unlink()
        [report] = family_report(workspace, transcript.session)
        curve = curve_of(workspace, report)
    assert (list(curve.prompt_tokens), list(curve.cached_tokens)) == ([8_000, 9_000, 6_000], [0, 8_000, 1_000])
    assert curve.threshold_tokens == 50_000
    second, first = (stage.epoch for stage in stages_of(report.account))
    assert curve.prompt_tokens[second.first_call] == 6_000
    assert epoch_at(report.account, int(second.started_at)) == second
    assert epoch_at(report.account, second.started_at - 2) == epoch_at(report.account, 0) == first
