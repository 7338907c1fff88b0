"""Cuts what an agent wrote into passages, and judges whether one can be understood alone."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct

from compact.wiki.extraction.cues import cue
from compact.wiki.markup import CODE_SPAN, code, one_line
from compact.wiki.terms import PATH, SYMBOL
from compact.wiki.words import UNSPACED, fold

_MAX_PASSAGE_CHARS = 4_000
_MARKDOWN = MarkdownIt("commonmark").enable("table")
_DECORATION = re.compile(r"(?m)^`?(?:★ Insight )?─{5,}`?$|^::.*$|[\U0001f300-\U0001faff\u2600-\u27bf\ufe0f] ?")
_MARKUP = re.compile(r"[^\w\s.,:;?'\"’“”()/—–%@$=+-]|(?<![^\W_])_|(?m:^[\s\d+=:-](?<!\n))")
"""Most of what an agent says between two calls has none, and needs no parser."""
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\betc)(?<!\.\.)[.!?][\"”)]?\s+|[。！？]\s*")
_LINE_NUMBER = re.compile(r"[:#]L?\d")
_CLAUSE_END = re.compile(r"[;，；]| — |: |, (?=so|which|but|and|then|\w+ing\b)| because |$")

_SCRATCH = re.compile(
    r"(?i)(?:^|/)\.?(?:te?mp|scratch\w*|var/folders|claude/plans)/|\.(?:log|bak|tmp|out|orig)$|^\$"
    r"|(?:^|/)_?(?:te?mp|scratch|repro\w*|debug(?=[_-]))(?:[_-][^/]*)?\.\w+$"
)

_TALK = cue(r"""
    (?-i:I)(?!/O) | me | my | you | your | yours | let's | please | sorry | thanks | [我你您] | [?？]$
    we(?:'ll|'re| (?:can|could|need|have|just|want|had|did|were|\w+ed)) | the user (?:asked|wants|said)
""")
_DOUBT = cue(r"""
    maybe | might | probably | likely | perhaps | possibly | presumably | seems? | appears? to | suspect | hypothesis
    not sure | unclear | would | should | will | potential | consider | recommend\w* | propos\w+ | option [A-D1-4]
    worth | better | worse | ^if .* may | 可能 | 也许 | 似乎 | 应该 | 建议 | 考虑
""")
# In a reason, "would" tells what the other way leads to. It is no guess.
_WHAT_WOULD_HAPPEN = re.compile(
    r"(?:\b(?:because|since|otherwise|which)\b|, as |; )[^.]*?\b(?:would|will)\b|因为.*?可能|(?<=help).*still"
)
_OF_THE_MOMENT = cue(r"""
    above | below | earlier | as before | so far | still (?:fail|run|pend)\w* | right now | currently
    initially | already | actually,? wait
    this (?:PR|branch|session|run|time|round|pass|turn|checkout|sandbox|environment|commit|review|test|one|case)
    (?:round|step|phase|task|item|finding|issue|lines?) ?#?\d+ | PR ?#?\d+ | #\d+ | \d+ (?:tests?|pass\w*)
    (?:tests?|suite|CI|checks?) (?:are |all |now )*(?:pass|green)\w* | is (?:now )?(?:running|working) | /tmp/
    ^(?:committed|pushed|merged|verified|done|all \w+)
""")
_CHORES = cue(r"""
    sandbox\w* | this machine | untracked | unrelated | uncommitted | unstaged | rebas\w+ | merge conflicts?
    worktrees?
    (?:the|that) (?:edit|command|push|commit|merge|patch|PR|(?:fix )?branch|linter|diff) | sed | grep | typo | forgot
    as expected | doc comments? | tried (?:to )?(?:read|open|(?:re)?run|fetch)\w* | 命令 | 路径写错
""")
_OWN_TOOL = re.compile(r"`(?:Read|Edit|Write|Bash|Grep|Glob|apply_patch|cat|sed|grep|rg|find)`")
_LEANING = cue(r"""
    its? | this | that | these | those | they | their | there | here | both | same | each of | another | either
    neither | so | but | and | or | also | then | however | instead(?! of) | otherwise | which | plus | now | yes | no
    even | if | because | since | second | third | finally | meanwhile | [(\[] | [那它但也] | 这(?!里没有) | 所以 | 因此
    另外
    the (?:same|other|first|second|third|last|latter|former|rest|new|old|only|real|two|three|remaining)
    the (?:fix|change|tests?|result|error|function|method|code|mock|macro|split|file)(?! `| in `)
""")
_INTERJECTION = cue(r"""
    perfect | great | good(?: catch| news)? | excellent | done | ok(?:ay)? | right | correct | yes | no | ah | aha
    fixed | confirmed | interesting | got it | there it is | short answer | all clean | the \w+ is clear
    (?:now )?I (?:can )?(?:see|found|understand)(?: it| the \w+)?(?: now)? | found (?:it|the \w+)
    you're (?:absolutely )?right
""")
_OPENER = re.compile(rf"(?:{_INTERJECTION.pattern}\s*[.!:,—–-]+\s*)+", re.IGNORECASE)
_PREFACE = cue(r"""
    (?:the )?(?:real |actual |main )?(?:root cause|cause|issue|problem|bug|reason)(?: (?:is|was)(?: that|:)|:)\s*
    (?:the )?(?:key )?(?:catch|gotcha|caveat|takeaway|insight|lesson|note|tip|important)[\w ]{0,20}:\s*
    (?:one |a |design )?(?:gotcha|caveat|heads-up|note|worth (?:knowing|noting))(?: worth \w+)?(?::| that)\s*
    that explains [^:]{3,40}:\s* | (?:这个 ?\w+ ?的原因是|问题出在)\s*
    找到原因了[:：] | (?:需要|值得)注意的是[,，] | 问题的根源是\s*
    note that\s | it turns out(?: that)?\s | (?:根本原因|根因|原因|问题|注意)(?:是|在于|[:：])\s*
""")
_OWN_ACT = re.compile(
    r"\b(?:I|[Ww]e)(?:['’]ve| have)? (?:also |then |first |now )?(?=(?:\w+ly )?(?!need|miss|\w+eed\b)"
    r"(?:\w+ed|chose|went|kept|left|made|put|set|split|took|wrote|rewrote|built|did(?:n['’]t| not) (?:use|add))\b)"
    r"|\bMy (?=first (?:attempt|try))|我们?(?=已|把|将|改|加|决定|选择|试|采?用|没有用)"
)
_OWN_PLAN = re.compile(r"^I(?:['’]ll| will|['’]m going to) (?=(?:use|store|put|go with) .*(?:rather than|instead of))")
_NEXT_MOVE = re.compile(r"(?<=.{40})(?:, (?:so|and)|;| —) (?:I['’](?:m|ll)|I (?:am|will)|let me)\b.*")
REASON = cue(r"""
    because | since | so(?! far) | otherwise | due to | caus(?:e[sd]?|ing) | to (?:avoid|prevent|keep) | avoids
    prevents | which (?:means|meant|made|makes|breaks|broke|left)
    因为 | 由于 | 导致 | 所以 | 否则 | 避免 | 造成 | 以免
""")
DEFECT = cue(r"""
    fail\w* | broke\w* | break(?:s|ing) | crash\w* | bugs? | race | leak\w* | regress\w* | silently | wrong\w*
    incorrect\w* | reject(?:ed|s) | dropped | miss(?:ed|ing) | hang\w* | hung | caus(?:ed|ing) | corrupt\w* | misleading
    unsupported | unstable | flaky | overwr[io]t\w* | clobber\w* | too (?:slow|short|large|many)
    失败 | 错误 | 导致
""")
SYMPTOM = cue(rf"""
    {DEFECT.pattern} | tim(?:ed|ing|es?) out | timeouts? | nothing | empty | slow\w* | stale | duplicate\w*
    deadlock\w*
    errors? | blank | twice | stuck | lost | [45]\d\ds? | (?:not|doesn't|don't) work\w* | 报错 | 超时 | 崩溃 | 很慢
""")


class Passage(Struct, frozen=True):
    """A paragraph or a list item, as plain text with code spans."""

    text: str
    heading: str = ""
    """The heading or the introducing line that it stands under."""
    lead: str = ""
    """Its bold first words."""
    depth: int = 0
    """How many lists it is inside."""


def passages(markdown: str) -> list[Passage]:
    if not _MARKUP.search(CODE_SPAN.sub("x", markdown)):
        return [Passage(_tidy(part)) for part in markdown.split("\n\n") if 0 < len(part.strip()) <= _MAX_PASSAGE_CHARS]
    found: list[Passage] = []
    heading = intro = ""
    depth = 0
    tokens = _MARKDOWN.parse(_DECORATION.sub("", markdown))
    for before, token in pairwise(tokens):
        depth += {"list_item_open": 1, "list_item_close": -1}.get(before.type, 0)
        if before.type not in ("paragraph_open", "heading_open") or len(token.content) > _MAX_PASSAGE_CHARS:
            continue
        text, lead = _plain(token.children or [])
        if before.type == "heading_open" or (not depth and lead == text.rstrip(":：.")):
            heading, intro = text, ""
            continue
        found.append(Passage(text, (depth and intro) or heading, lead, depth))
        if not depth:
            intro = text if text.endswith((":", "：")) else ""
    return found


def joined(parts: Sequence[Passage]) -> str:
    """Paragraphs, each list run into the line that introduces it. An introduction of nothing is dropped."""
    text = ""
    for before, part in pairwise([Passage(""), *parts]):
        is_run_in = part.depth and (before.depth or before.text.endswith((":", "："))) and len(part.text) < 200
        text += (" " if text.endswith((":", "：", ".", "。")) else "; ") if is_run_in else "\n\n"
        text += part.text
    return "\n\n".join(paragraph for paragraph in text.split("\n\n") if paragraph and paragraph[-1] not in ":：")


def sentences(text: str) -> list[str]:
    masked = CODE_SPAN.sub(lambda span: "x" * len(span[0]), text)
    ends = [found.end() for found in _SENTENCE_END.finditer(masked)]
    return [
        part for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if (part := text[start:end].strip())
    ]


def without_opener(text: str) -> str:
    return text[found.end() :] if (found := _OPENER.match(text)) else text


def without_preface(text: str) -> str:
    text = without_opener(text)
    return text[preface.end() :] if (preface := _PREFACE.match(fold(text))) else text


def capitalised(text: str) -> str:
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first.isalpha() and first.islower() else text


@lru_cache(maxsize=256)
def words_only(text: str) -> str:
    """For matching: what is quoted or is code says nothing about the sentence around it."""
    return re.sub(r'"[^"]{1,200}"|“[^”]{1,200}”', "X", CODE_SPAN.sub("X", fold(text)))


def is_settled(sentence: str) -> bool:
    """A statement about the project, not about the conversation, a guess or a plan."""
    prose = words_only(sentence)
    claim = _WHAT_WOULD_HAPPEN.sub("", prose)
    return not (
        _TALK.search(prose) or _DOUBT.search(claim) or _OF_THE_MOMENT.search(claim) or sentence.endswith((":", "："))
    )


def gives_cause(text: str) -> bool:
    """A mere "so" tells what follows from a thing, not why it was chosen."""
    return "so that" in text or any(reason.lower() != "so" for reason in REASON.findall(text))


def is_talk(sentence: str) -> bool:
    return bool(_TALK.search(words_only(sentence)))


def dangles(sentence: str) -> bool:
    """Whether it leans on what was said before."""
    return bool(_LEANING.match(fold(sentence)))


def settled_start(text: str, max_chars: int) -> str:
    return run_on(told(text), max_chars)


def told(text: str) -> list[str]:
    """Its sentences, without the speaker and their next move. One that is not settled leaves an empty string."""
    said = []
    for sentence in sentences(without_opener(text)):
        sentence = _OWN_PLAN.sub("Chose to ", _NEXT_MOVE.sub(".", without_preface(sentence)))
        sentence = _OWN_ACT.sub(lambda act: "the agent " if act.start() and act[0].isascii() else "", sentence)
        said.append(capitalised(sentence) if sentence and is_settled(sentence) else "")
    return said


def around(said: Sequence[str], number: int, max_chars: int) -> str:
    """That sentence of `told`, with those before it that it leans on and the settled ones after it."""
    first = number
    while first and said[first - 1] and dangles(said[first]):
        first -= 1
    text = run_on(said[first:], max_chars)
    return text if said[number] and said[number] in text and not dangles(text) else ""


def run_on(said: Sequence[str], max_chars: int) -> str:
    """As many of the first sentences of `told` as are settled, and fit."""
    text = ""
    for sentence in takewhile(bool, said):
        if len(text) + len(sentence) > max_chars:
            break
        text = f"{text} {sentence}".strip()
    return text


def is_about_the_chores(text: str) -> bool:
    """About how the agent went about its work: its tools, its slips, the state of the checkout."""
    return bool(_CHORES.search(words_only(text)) or _OWN_TOOL.search(text))


def anchors(text: str) -> set[str]:
    """The names in it that tie it to a project."""
    prose = CODE_SPAN.sub(" ", text)
    return {span[2] for span in CODE_SPAN.finditer(text)} | {*PATH.findall(prose), *SYMBOL.findall(prose)}


def is_scratch(path: str) -> bool:
    """A file that an agent makes to try something out. It is never the cure."""
    return bool(_SCRATCH.search(path))


def is_test_file(path: str) -> bool:
    return bool(re.search(r"(?i)(?:^|[/_.-])(?:tests?|spec)(?:[/_.-]|$)", path))


def length(text: str) -> int:
    """In characters of English: one of Chinese says about as much as three."""
    return len(text) if text.isascii() else len(text) + 2 * len(re.findall(f"[{UNSPACED}]", text))


def headline(text: str, max_chars: int = 110) -> str:
    """The first sentence, or as many of its clauses as fit."""
    first = sentences(text)[0].rstrip(".。")
    if len(first) <= max_chars:
        return first
    short = re.sub(r" \((?:[^()`]|`[^`]*`)*\)", "", first)
    masked = CODE_SPAN.sub(lambda span: "x" * len(span[0]), short)
    breaks = [found.start() for found in _CLAUSE_END.finditer(masked)]
    fitting = [end for end in breaks if 40 <= end <= max_chars and short.count("(", 0, end) == short.count(")", 0, end)]
    return short[: max(fitting, default=len(short))]


def _plain(children: list[Token]) -> tuple[str, str]:
    text = lead = ""
    is_leading = False
    for child in children:
        if child.type == "strong_open":
            is_leading = not text
        elif child.type == "strong_close" and is_leading:
            lead, is_leading = text, False
        elif child.type == "code_inline":
            text += code(child.content)
        elif child.type.endswith("break"):
            text += ": " if text == lead and text[-1:].isalnum() else " "
        else:
            text += child.content
    return _tidy(text), _tidy(lead).rstrip(":：.")


def _tidy(text: str) -> str:
    """Without its number in a list, and without line numbers, which go stale first."""
    text = re.sub(r"^\d\d?[.)] ", "", text)
    if not _LINE_NUMBER.search(text):
        return one_line(text)
    text = re.sub(rf"({PATH.pattern})(?::L?|#L)\d+(?:[-:–]L?\d+)?", r"\1", text)
    return one_line(re.sub(rf"({PATH.pattern})(?:(?:,|,? (?:and|through|then|to)) \1)+", r"\1", text))
