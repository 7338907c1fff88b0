"""Made-up sessions in a scratch home. Only the assistant is pretended: reading, cuts and the wiki are the real ones."""

import os
import re
import site
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random

from compact.demo import story
from compact.demo.client import Client
from compact.learning.sessions import learn_all
from compact.sessions.intake import catch_up
from compact.watch.boundary import cut_at_boundary
from compact.workspace import open_workspace

LABEL = "made-up sessions in a scratch folder"

_KEPT_VARIABLES = re.compile(
    r"PATH|PATHEXT|SYSTEMROOT|TMPDIR|TZ|LANG|EDITOR|VISUAL|COLUMNS|LINES|NO_COLOR|COLORTERM|TMUX"
    r"|(?:TERM|LC_|PYTHON|TEXTUAL|LD_|DYLD_).*"
)
_OPUS, _SONNET, _HAIKU = "claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5"
_PATIENCE_SECONDS = 12
"""How long the made-up user stays away if no cut comes."""


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Inside it, neither this process nor its children can find the user's transcripts, config or ledger."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="compact-demo-", ignore_cleanup_errors=True) as home:
        kept = {name: value for name, value in before.items() if _KEPT_VARIABLES.fullmatch(name)}
        # Packages installed with --user are found from the home folder.
        kept["PYTHONUSERBASE"] = site.getuserbase()
        os.environ.clear()
        os.environ.update(kept, HOME=home, USERPROFILE=home, COMPACT_HOME=str(Path(home, "compact")))
        try:
            yield Path(home)
        finally:
            os.environ.clear()
            os.environ.update(before)


class Demo:
    """Making one writes the past. `playing` then goes on with its newest session."""

    def __init__(self, step_seconds: float = 0.8) -> None:
        self._step_seconds, self._random, self._stopping = step_seconds, Random(7), threading.Event()
        self._write_ended_sessions()
        self._client = client = Client("bookkeeper", _OPUS, minutes_ago=62)
        self._work(client, story.FIRST_REQUEST, 44, then=story.LESSONS)
        self._work(Client("bookkeeper", _HAIKU, 58, client), "Find every caller of read_rows", 9)
        self._cut(client)
        self._work(client, "Now the same for the export.", 52, then=story.LATER_LESSONS)
        self._cut(client)
        self._work(client, "Go on with the duplicate check.", 30)
        with open_workspace() as workspace:
            catch_up(workspace)
        client.open()

    @contextmanager
    def playing(self, rounds: int = len(story.LIVE_REQUESTS), then: Callable[[], object] = bool) -> Iterator[None]:
        """In a thread, until the block ends. `then` is called once there is no more to play."""
        with ThreadPoolExecutor(1) as thread:
            job = thread.submit(self._play, rounds)
            job.add_done_callback(lambda _: then())
            try:
                yield
            finally:
                self._stopping.set()
            job.result()

    def _play(self, rounds: int) -> None:
        """In each round the user works, quits, and resumes once the watcher has had its say."""
        client = self._client
        with open_workspace() as workspace:
            learn_all(workspace, [row.session for row in workspace.ledger.sessions.all()])
        for number, request in enumerate(story.LIVE_REQUESTS[:rounds]):
            self._live(story.work(self._random, client.session.cwd, request, 50 if number else 18))
            client.close()
            self._wait_for_cut()
            if self._stopping.is_set():
                return
            client.open()
            client.resume()
            self._live(story.work(self._random, client.session.cwd, "Carry on.", 4))
        self._stopping.wait(4 * self._step_seconds)
        client.close()

    def _write_ended_sessions(self) -> None:
        for project, model, hours_ago, request, steps in (
            ("handbook", _HAIKU, 98, "Check the links in the install guide", 12),
            ("storefront", _OPUS, 75, "Why is the product search slow?", 39),
            ("storefront", _SONNET, 51, "Move the checkout to the new payment API", 120),
            ("storefront", _SONNET, 27, "修复结算页面的时区错误", 26),
            ("bookkeeper", _OPUS, 5, "Find out why the monthly report is a cent off", 64),
        ):
            client = Client(project, model, 60 * hours_ago)
            self._work(client, request, steps * 2 // 3)
            client.pause(minutes=25)
            self._work(client, "Go on.", steps // 3)

    def _work(self, client: Client, request: str, steps: int, then: Iterable[story.Action] = ()) -> None:
        for action in (*story.work(self._random, client.session.cwd, request, steps), *then):
            client.play(action)

    def _cut(self, client: Client) -> None:
        with open_workspace() as workspace:
            catch_up(workspace)
            cut_at_boundary(workspace, client.session)
        client.pause(minutes=15)
        client.resume()

    def _live(self, actions: Iterable[story.Action]) -> None:
        for action in actions:
            if self._stopping.wait(self._step_seconds):
                return
            self._client.play(action)

    def _wait_for_cut(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (self._client.was_cut or time.monotonic() > deadline or self._stopping.wait(0.5)):
            continue
        self._stopping.wait(4 * self._step_seconds)
