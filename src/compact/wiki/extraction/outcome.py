"""A session at a glance: its title, what was asked, what came of it and what was left open."""

import re
from collections.abc import Iterator
from itertools import takewhile

from compact.history.steps import CommandText
from compact.history.tools import command_of, kind_of
from compact.wiki.extraction import prose, rules
from compact.wiki.extraction.commits import PULL_REQUEST, messages_of
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.extraction.runs import error_line
from compact.wiki.markup import code, one_line, shortened

_TITLE_CHARS = 90
_ITEM_CHARS = 240
_MIN_REQUEST_CHARS = 25
_MAX_REQUESTS = 12
_MAX_OPEN = 5
_STILL_TO_DO = cue(
    r"^(?:\w+ ){0,2}(?:next steps?|remaining|follow-?ups?|open \w+|not (?:done|included)) | 下一步 | 待办"
)
_NOT_DONE = cue(r"(?:have|has|did|could)(?: not|n't) (?:\w+ )?(?:run|test|verif|push|commit)\w* | not yet | 尚未")
_COURTESY = re.compile(r"(?i)^(?:(?:hey \w+|ok(?:ay)?|alright|oh|so|please|(?:can|could) you)[,!]? )+")
_CLAUSE = re.compile(r".+?(?:[,;] |，| (?=so |rather |instead |but )|$)")
# Tags, a pasted image's label, bold marks, a backslash that continues a line, and a drawn line.
_DECORATION = re.compile(r"(?<!`)</?[\w-]+>|\[Image[^\]]*\]|\*\*|\\(?=\n)|[_=-]{5,}")
_PULL_ADDRESS = re.compile(r"https://\S+/(?:pull|merge_requests)/\d+")
_COMMIT_ID = re.compile(r"\[\S+ (?:\(root-commit\) )?([0-9a-f]{7,12})\]")
_DELETION = re.compile(r"(?:^|&& |; )(?:git )?rm (?:-\w+ )*([^;&|\n<>]+)|\*\*\* Delete File: ([^\n\\]+)")


def requests(dialogue: Dialogue) -> list[str]:
    """Those that say something: "yes" and "go on" do not."""
    texts = (
        _request(dialogue.text(message.text[:6_000]))
        for _, message in dialogue.user_messages()
        if not isinstance(message, CommandText)
    )
    every = list(dict.fromkeys(filter(None, texts)))
    telling = [text for number, text in enumerate(every) if not number or prose.length(text) >= _MIN_REQUEST_CHARS]
    if len(telling) <= _MAX_REQUESTS:
        return telling
    return [*telling[: _MAX_REQUESTS - 4], f"… {len(telling) - _MAX_REQUESTS + 1} more …", *telling[-3:]]


def title(dialogue: Dialogue, asked: list[str], published: list[str]) -> str:
    """The assistant's own, a pull request's, the first request if that says enough, or a commit's."""
    session, first = dialogue.history.session, dialogue.history.first_request
    given = one_line(dialogue.text(session.title))
    is_own = given and not (first and session.title[:20] in one_line(first.text[:2_000]))
    subjects = [re.sub(r"^[\w ]+(?: `\w+`)?: | \(https.*", "", line) for line in published]
    pulls = [subject for subject, line in zip(subjects, published, strict=True) if line.startswith(PULL_REQUEST)]
    plain = [*filter(None, (_COURTESY.sub("", _task_in(text)) for text in asked[:3]))]
    named = [text for text in plain if prose.length(prose.headline(text or "-")) >= _MIN_REQUEST_CHARS]
    is_named_first = named and named[0][:20] in asked[0]
    files = [f"Changes to {', '.join(map(code, dialogue.changed_files[:2]))}"] * bool(dialogue.changed_files)
    choices = (*pulls[:1], *named[: bool(is_named_first)], *subjects, *named, *plain, given * bool(is_own), *files)
    text = given if is_own and len(given.split()) > 2 else next(filter(None, choices), "")
    if prose.length(prose.headline(text or "-")) >= _MIN_REQUEST_CHARS:
        text = prose.headline(text, _TITLE_CHARS)
    return prose.capitalised(shortened(text, _TITLE_CHARS)) or f"{session.assistant} session {session.id[:8]}"


def last_word(dialogue: Dialogue) -> str:
    """The opening of the last answer that reports on work, or else of the last answer."""
    worked = [turn.answer for turn in dialogue.turns if turn.changes]
    for index in (worked or dialogue.answers)[-1:]:
        parts = [part for part in dialogue.passages(index)[:6] if not part.text.endswith(("?", "？"))]
        return shortened(prose.without_opener(prose.joined(parts)), 400)
    return ""


def published(dialogue: Dialogue) -> list[str]:
    lines = []
    for _, call in dialogue.calls:
        output = call.result.text[:4_000] if call.result else ""
        ids = iter(_COMMIT_ID.findall(output))
        for what, message in messages_of(call):
            subject = shortened(dialogue.text(message).strip().partition("\n")[0], 120)
            if what == PULL_REQUEST:
                address = _PULL_ADDRESS.search(output)
                lines.append(f"{what}: {subject}" + (f" ({dialogue.text(address[0])})" if address else ""))
            else:
                lines.append(f"{what}{f' `{id}`' if (id := next(ids, '')) else ''}: {subject}")
    return list(dict.fromkeys(lines))


def removed(dialogue: Dialogue) -> dict[str, int]:
    """The definitions and files that the session took out and did not bring back, each with its step's index."""
    gone: dict[str, int] = {}
    changes = {change.place: change for change in dialogue.changes}
    defined = {name for change in dialogue.changes for name in change.defined - change.undefined}
    for place, (index, call) in enumerate(dialogue.calls):
        if change := changes.get(place):
            for name in (*change.defined, *change.paths):
                gone.pop(name, None)
        if call.result and not call.result.is_error and kind_of(call) in ("shell", "edit"):
            said = command_of(call)[:1_000] or " ".join(map(str, call.input.values()))
            for found in _DELETION.findall(said) if "rm " in said or "*** Delete" in said else ():
                gone |= {path: index for path in dialogue.text("".join(found)).split() if "." in path[1:]}
    last_defined = {name: change.place for change in dialogue.changes for name in change.defined}
    for change in dialogue.changes:
        # A name that was added in one file and removed from another has only moved.
        moved = {name for name in change.undefined & defined if dialogue.defined_in[name] != {change.paths}}
        gone |= {name: change.index for name in change.undefined - moved if last_defined.get(name, -1) < change.place}
    return gone


def left_open(dialogue: Dialogue) -> list[str]:
    return [shortened(item, _ITEM_CHARS) for item in dict.fromkeys(_open_items(dialogue))][:_MAX_OPEN]


def _open_items(dialogue: Dialogue) -> Iterator[str]:
    last = len(dialogue.steps) - 1
    for index, message in dialogue.user_messages():
        if (
            index == last
            and prose.length(text := _task_in(_request(dialogue.text(message.text[:6_000])))) >= _MIN_REQUEST_CHARS
        ):
            yield f"Not answered: {text}"
    checks = [run for run in dialogue.runs if run.purpose in ("test", "build", "types", "lint")]
    for run in checks[-1:]:
        if not run.passed and run.is_alone and not (dialogue.changes and dialogue.changes[-1].place > run.place):
            yield f"The last check failed: {code(shortened(run.command, 80))} {error_line(run.output, dialogue.text)}"
    # A task list that a later turn of work did not keep up says nothing about the end.
    since = max((turn.first for turn in dialogue.turns if turn.changes), default=0)
    lists = (call.input.get("todos") or call.input.get("plan") for at, call in reversed(dialogue.calls) if at >= since)
    for task in next((tasks for tasks in lists if isinstance(tasks, list)), []):
        if isinstance(task, dict) and task.get("status") == "pending":
            yield f"Still on the task list: {dialogue.text(str(task.get('content') or task.get('step')))}"
    if dialogue.answers[-1:] == [last]:
        for passage in (passages := dialogue.passages(last)):
            if passage.depth and _STILL_TO_DO.search(passage.heading):
                yield passage.text
            else:
                yield from (said for said in prose.sentences(passage.text) if _NOT_DONE.search(said))
        if passages and passages[-1].text.endswith(("?", "？")):
            asked = prose.sentences(passages[-1].text)[-1]
            yield from [f"The agent asked: {asked}"] * (prose.length(asked) >= 2 * _MIN_REQUEST_CHARS)


def _task_in(request: str) -> str:
    """The brief shows it, so each sentence ends before its first clause that could pass for a rule."""
    tasks = []
    for sentence in prose.sentences(request):
        before = "".join(takewhile(lambda clause: not rules.instructs(clause), _CLAUSE.findall(sentence))).strip(
            ",;， "
        )
        tasks.append(before * (len(before.split()) > 3) if rules.instructs(sentence) else sentence)
    return " ".join(task for task in tasks if task and not rules.instructs(task))


def _request(text: str) -> str:
    """A pasted document goes by its heading."""
    heading = re.search(r"(?m)^# (?:Plan: )?(.+)", text[:200])
    return shortened(heading[1] if heading else _DECORATION.sub(" ", text), _ITEM_CHARS)
