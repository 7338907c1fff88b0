"""What `compact doctor` finds. It changes nothing but our own ledger, and no finding stops the others."""

import re
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct

from compact.assistants import CLIENTS, adapter_named
from compact.config import load_config
from compact.errors import CompactError
from compact.install import receipts, symptoms
from compact.install.installer import Installer, Problem, installer_named
from compact.locations import config_file, heard_file, log_file, state_dir
from compact.reports.accounts import SessionReport, report_on
from compact.sessions.intake import catch_up
from compact.system import with_our_name
from compact.wording import counted, one_line
from compact.workspace import open_workspace

_RECENT_SECONDS = 86_400
_FAILURE = re.compile(r"^(\d{4}-\S+ \S+) ((?:hook|statusline|mcp)\b.*? failed: .*)$", re.MULTILINE)


class Assistant(Struct, frozen=True):
    name: str
    title: str
    version: str | None
    """None if its command is not on the PATH, or does not say."""
    sessions: int
    installed: bool
    route: str | None
    """None if it is only observed."""
    last_hook_at: float | None


class Health(Struct):
    state_dir: str
    config_file: str
    policy: str | None = None
    assistants: list[Assistant] = []
    unpriced_models: list[str] = []
    skipped_lines: dict[str, int] = {}
    problems: list[Problem] = []


def examine() -> Health:
    health = Health(str(state_dir()), str(config_file()))
    installers = {name: installer_named(name) for name in CLIENTS}
    reports: list[SessionReport] = []
    try:
        health.policy = load_config(Path.cwd()).policy
        reports = _read_ledger(health)
    except CompactError as error:
        health.problems.append(Problem(str(error), "Mend that first: until then nothing is cut or counted."))
    with ThreadPoolExecutor() as pool:
        versions = list(pool.map(lambda installer: installer.version(), installers.values()))
    for (name, installer), version in zip(installers.items(), versions, strict=True):
        _examine_assistant(health, name, installer, version, [one for one in reports if one.session.assistant == name])
    health.problems += symptoms.lost_cuts([one for one in reports if one.session.assistant not in CLIENTS])
    health.problems += _recent_failures()
    if not shutil.which("git"):
        health.problems.append(Problem("git is not on the PATH, so the wiki keeps no history.", "Install git."))
    health.problems = [Problem(problem.what, with_our_name(problem.cure)) for problem in health.problems]
    return health


def _read_ledger(health: Health) -> list[SessionReport]:
    with open_workspace() as workspace:
        catch_up(workspace)
        reports = report_on(workspace, workspace.ledger.sessions.all())
        health.skipped_lines = workspace.ledger.transcripts.skipped_lines()
    lines = (line for report in reports for line in report.account.lines)
    health.unpriced_models = sorted({line.model or "unnamed" for line in lines if line.totals.unpriced_calls})
    if models := health.unpriced_models:
        cure = f'Add a [prices."MODEL"] table to {config_file()}, with input and output in dollars per million tokens.'
        health.problems.append(Problem(f"No price is known for: {', '.join(models)}.", cure))
    if skipped := health.skipped_lines:
        what = (
            f"{counted(sum(skipped.values()), 'line')} skipped as unreadable in {counted(len(skipped), 'transcript')}"
        )
        cure = "A crash leaves a few, and the rest of the file still counts. If there are many, upgrade compact."
        health.problems.append(Problem(f"{what}, most in {max(skipped, key=skipped.__getitem__)}.", cure))
    return reports


def _examine_assistant(
    health: Health, name: str, installer: Installer, version: str, reports: list[SessionReport]
) -> None:
    adapter, heard = adapter_named(name), heard_file(name)
    heard_at = heard.stat().st_mtime if heard.exists() else None
    is_installed, found = False, list[Problem]()
    try:
        if is_installed := bool(receipts.installed_changes(installer)) or installer.has_marketplace_plugin():
            found += list(_installation_problems(name, installer)) + installer.problems(version)
            installed_at = receipts.installed_at(installer) or installer.marketplace_installed_at()
            found = found or list(symptoms.silent_hooks(reports, installed_at, heard_at or 0))
    except CompactError as error:
        found.append(Problem(str(error), f"Then run: compact install {name}"))
    if health.policy:
        found += [*symptoms.unread_sessions(adapter, reports), *symptoms.lost_cuts(reports)]
    health.problems += [Problem(f"{adapter.title}: {problem.what}", problem.cure) for problem in found]
    route = installer.route(version) if is_installed else "boundary" if adapter.cuts_at_boundaries else None
    sessions = sum(not report.session.parent_id for report in reports)
    health.assistants.append(Assistant(name, adapter.title, version or None, sessions, is_installed, route, heard_at))


def _installation_problems(name: str, installer: Installer) -> Iterator[Problem]:
    if not receipts.installed_changes(installer):
        if not shutil.which("compact-cli"):
            cure = f"Put it there, or remove that plugin and run: compact install {name}"
            yield Problem("The marketplace's plugin calls `compact-cli`, which is not on the PATH.", cure)
    elif installer.has_marketplace_plugin():
        yield Problem("The marketplace's plugin is installed as well as ours.", f"Run: compact uninstall {name}")
    elif stale := [change for change in installer.changes() if not receipts.is_in_place(change)]:
        yield Problem(
            f"{stale[0].path} was changed, or set up by another version or copy of compact.",
            f"Run: compact install {name}",
        )


def _recent_failures() -> list[Problem]:
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time.time() - _RECENT_SECONDS))
    log = log_file().read_text("utf-8", errors="replace") if log_file().is_file() else ""
    if not (failures := [text for at, text in _FAILURE.findall(log) if at >= since]):
        return []
    what = f"{counted(len(failures), 'hook call')} failed in the last day. The newest: {one_line(failures[-1])[:300]}"
    return [Problem(what, f"The assistant carried on without us. {log_file()} has each reason.")]
