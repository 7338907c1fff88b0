"""Works through a plan. Whatever an earlier run finished is kept, and whatever it spent counts against the cap."""

from collections.abc import Callable

from filelock import FileLock, Timeout
from msgspec.structs import replace

from compact.bench.attempt import attempt
from compact.bench.plans import Job, RunPlan
from compact.bench.rollouts import rollout_of
from compact.bench.sandbox import remove_scratch, scratch_path
from compact.bench.scores import Scorer, Shortfall
from compact.bench.shared_starts import check_start
from compact.bench.trials import Trial, save_trial
from compact.errors import CompactError
from compact.files import private_dir, replace_file
from compact.history.refs import digest
from compact.wording import counted, dollars

_KEPT = "Finished trials are kept"
_COMPLETE = ("shared", "too short", "unscored", "scored")


def run_plan(plan: RunPlan, tell: Callable[[str], None]) -> None:
    unfinished, scorers = plan.unfinished(), dict[str, Scorer]()
    for number, job in enumerate(unfinished, len(plan.jobs) - len(unfinished) + 1):
        tell(f"Trial {number} of {len(plan.jobs)}: {job.title}")
        locks = private_dir(job.transition.layout.hidden / "locks")
        if (transition := job.transition).id not in scorers:
            scorers[transition.id] = Scorer(transition.layout.store, transition.manifest, plan.sandbox)
        try:
            # Trials that share a start also share its folder.
            with FileLock(locks / digest(repr(job.key.of_start)), blocking=False, mode=0o600):
                _finish(plan, job, scorers[transition.id], tell)
        except Timeout:
            tell("  left to another run that is working on it")


def _finish(plan: RunPlan, job: Job, scorer: Scorer, tell: Callable[[str], None]) -> None:
    for killed in plan.attempts():
        if killed.state == "running" and killed.key.of_start == job.key.of_start:
            bill = replace(killed.bill, has_unmeasured_calls=True)
            save_trial(job.transition.layout.trials, replace(killed, state="interrupted", bill=bill))
            remove_scratch(scratch_path(killed.start or killed.attempt))
    start = None
    if plan.setup.is_paired:
        start = _completed(plan, job._replace(key=job.key.of_start), None, tell)
        if start.state == "too short":
            tell("  left out: the context did not reach the threshold while a request was left")
            return
        check_start(job.transition.layout, start)
    if (trial := _completed(plan, job, start, tell)).state == "scored":
        return
    tell("  running the hidden tests")
    trial = _scored(job, scorer, trial)
    facts = f"{trial.fixed} of {counted(trial.tests_to_fix, 'test')} fixed, {counted(len(trial.broken), 'regression')}"
    too_few = "no cut" if start else "fewer than two cuts"
    tell(f"  {facts}{'' if trial.has_tested_compaction else f'; {too_few}, so compaction was not tested'}")


def _completed(plan: RunPlan, job: Job, start: Trial | None, tell: Callable[[str], None]) -> Trial:
    """An earlier attempt that got through, or else a new one."""
    attempts = (trial for trial in plan.attempts() if trial.key == job.key and trial.state in _COMPLETE)
    trial = min(attempts, key=lambda trial: trial.state != "scored", default=None)
    if trial is None and plan.spent_usd() < plan.cap_usd:
        trial = attempt(plan, job, start, tell)
    if trial is None or trial.state == "over the cap":
        spent = f"Stopped at the cap: {dollars(plan.spent_usd())} of {dollars(plan.cap_usd)} is spent"
        raise CompactError(f"{spent}. {_KEPT}. To go on, run the command again with a higher --max-usd.")
    if trial.state == "failed":
        raise CompactError(
            f"Stopped, because {trial.note.rstrip('.')}. {_KEPT}, and the same command goes on from here."
        )
    return trial


def _scored(job: Job, scorer: Scorer, trial: Trial) -> Trial:
    """Only after the last request: tests between two requests would give the prompt cache time to expire."""
    layout, manifest = job.transition.layout, job.transition.manifest
    store, expected = layout.store, manifest.expected
    progress, verdict, tree = [], Shortfall([*expected.to_fix], []), manifest.base.tree
    for after in trial.progress:
        tree, verdict = after.tree, scorer.verdict(after.tree, expected)
        fixed = len(expected.to_fix) - len(verdict.unfixed)
        progress.append(replace(after, fixed=fixed, regressions=len(verdict.broken)))
    replace_file(layout.trials / trial.name / "changes.patch", store.patch(manifest.base.tree, tree))
    results = {"unfixed": verdict.unfixed, "broken": verdict.broken, "ignored_edits": scorer.graft.ignored_edits(tree)}
    lists = {name: tuple(values) for name, values in results.items()}
    rollout = None if trial.start else rollout_of(store, scorer, manifest.base.tree, tree)
    return save_trial(layout.trials, replace(trial, state="scored", progress=tuple(progress), rollout=rollout, **lists))
