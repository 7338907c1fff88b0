"""A short-lived worker that writes one summary, so that the assistant does not wait for it."""

import subprocess
import sys

from compact.cutting.summaries import write_summary
from compact.history.cuts import SummaryRequest
from compact.history.sessions import Session
from compact.hooks.entry import log_failure
from compact.workspace import open_workspace


def summarise_in_background(session: Session, request: SummaryRequest) -> None:
    """`decide` has stored the request."""
    subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, session.assistant, session.id, request.id],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def main(assistant: str, session_id: str, request_id: str) -> None:
    try:
        with open_workspace() as workspace:
            if summary := workspace.ledger.cuts.summary(request_id):
                write_summary(workspace, Session(assistant, session_id, ""), summary.request)
    except Exception as error:
        log_failure(f"the summary of {session_id}", error)


if __name__ == "__main__":
    main(*sys.argv[1:])
