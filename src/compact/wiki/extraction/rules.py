"""What the user laid down: standing rules, decisions with their reason, and corrections."""

import re
from collections.abc import Iterator

from compact.wiki.extraction import standing
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import Dialogue
from compact.wiki.extraction.prose import anchors, capitalised, dangles, length, sentences, words_only
from compact.wiki.extraction.typed import typed_lines
from compact.wiki.findings import Finding, Label
from compact.wiki.words import fold

_MAX_RULE_CHARS = 400
_MAX_REMARK_CHARS = 500

_ANNOUNCEMENT = cue(r"""
    (?:(?:one|an?|another|some|few|new|more|my|our|the|house|ground|project|standing|general) )*rules?(?: of thumb)?
    (?:it's )?(?:our|(?:the )?team) (?:convention|policy|standard|style)s?(?: here)?(?: is| are| that)*
    conventions?(?=:)
    for future reference | (?:one|another) thing to remember | (?:I(?:'ve)? (?:already )?told you|as I said)[\w ]{0,15}
    (?:我们的?)?(?:团队|项目)?的?(?:规则|规范|约定|规矩)[是:]* | 我?跟你说过\w{0,5} | 我?说过\w{0,5}
""")
_ASIDE = cue(r"""
    ok(?:ay)? | no(?=[,.:!]) | nope | yes | good | great | thanks | wait | oh | btw | by the way | actually | also | and
    but | so | (?:note|important|reminder)(?=:) | that's (?:wrong|not right) | for the record
    (?:one|another|a|new) (?:more )?thing(?! to remember)[\w ]{0,30}(?=[:,.]) | just so you know | fyi
    (?:好的?|不对|不|对了|另外|还有|注意)(?=[,:，：。])
""")
_LEAD_IN = re.compile(rf"(?:{_ASIDE.pattern}[,.:!—– ，：。-]+)*", re.IGNORECASE)
_ANNOUNCED = re.compile(
    rf"{_ANNOUNCEMENT.pattern}(?:[\w ]{{0,12}}[:：] ?|[,，] ?|(?<=is) |(?<=that) |(?<=是))", re.IGNORECASE
)
_STRESSED = cue("(?:important|note|reminder|注意):")
_ABSOLUTE = cue("always | never | must | 必须")
_TASK = cue(r"""
    (?:please |(?:can|could) you (?:please )?)?(?:fix|implement|add|build|create|write|refactor|review|investigate|port)
    (?:请|帮我|先)*(?:修|实现|添加|重构|审查|写)
""")
_REPROACH = cue(
    r"you (?:keep|kept|always) | (?:why did you|how many times) | (?:do|did) (?:that|it) again | 你(?:又|总是|老是)"
)
_USE_INSTEAD = cue(r"""
    (?:please )?use (?!th[ei]|an? ).{2,60}\b(?:not|instead of|rather than) | 请?用.{1,20}(?:不要用|别用|而不是)
""")
# Dictated questions have no question mark.
_ASKS = cue(r"why | what | how | where | (?:do|does|did|is|are|should|would|could|can)(?:n't)? (?:we|you|I|it|there)")
_POLITE_ORDER = cue(r"^.{0,20}(?:can|could) you (?:please )?(?:always|never|stop)")
_POINTS_BACK = cue(r"^(?:\S+ ){1,3}?(?:it|that|this|them|those|so)(?: again| like that| anymore|\W*$|,) | [这那][样么]")
_GOES_ON = cue(r"because | otherwise | it'?s? | they(?:'re)? | use\b.*\binstead | 因为 | 否则 | 不然 | 改用")
_DECIDED = cue(r"""
    (?:we|I)(?:'ve| have)? (?:decided|chose|picked|went with) | let'?s (?:use|go with|stick|keep|switch to) | decision:
    we(?:'re| are|'ll| will) (?:going with|go with|use|using|stick\w*) | (?:我们)?(?:决定|选择|选用|采用|就用|还是用)
""")
_BECAUSE = cue(r"(?:because|since|so that) .{8,} | (?<=\w\w): .{15,} | 因为.{4,}")
_CORRECTION = cue(r"(?:no|nope|actually|that's (?:wrong|not right))[,.:!—–-] | 不对 | 不是 | 错了")
_CONTRAST = cue(r"(?:is|are|lives?|runs?|uses?|listens?)\b.{2,80}(?:, not|\binstead of) | 不是 | 不在")


def findings(reading: Dialogue) -> Iterator[Finding]:
    for index, message in reading.user_messages():
        for label, statement, reason, quote in _laid_down(list(typed_lines(reading.text(message.text)))):
            source = reading.source(index, "user-stated", quote, message.at)
            title = capitalised(statement)
            yield Finding(label=label, title=title, statement=title + reason, source=source, gist=statement)


def _laid_down(lines: list[str]) -> Iterator[tuple[Label, str, str, str]]:
    """Each statement with its label, the sentence that gives its reason, and the words as they were typed."""
    # Beside a task, "don't add dependencies" is a condition of that task. A form or a long message sets one.
    is_form = sum(line.endswith((":", "：")) for line in lines) > 1 or sum(map(len, lines)) > _MAX_REMARK_CHARS
    sets_a_task = is_form or any(_is_task(sentence) for line in lines for sentence in sentences(line))
    is_listed = False
    for line in lines:
        said = sentences(line)
        for before, sentence, following in zip(["", *said], said, [*said[1:], ""], strict=False):
            statement = _without(_LEAD_IN, sentence)
            announced = _without(_ANNOUNCED, statement)
            if statement and not announced:
                is_listed = not sets_a_task
                continue
            is_aside = statement != sentence and not is_form
            is_rebuke = bool(_REPROACH.search(fold(before)) and standing.directs(statement))
            is_rule = (
                is_listed
                or is_rebuke
                or (_STRESSED.match(fold(sentence)) and _ABSOLUTE.search(words_only(statement)))
                or announced != statement
                or standing.is_standing(statement)
                or (standing.is_about_practice(statement) and (is_aside or not sets_a_task))
            )
            if label := _label(announced, bool(is_rule), bool(_CORRECTION.match(fold(line)))):
                reason = f" {following}" if _GOES_ON.match(fold(following)) and _is_plain(following) else ""
                statement = f"{before} {announced}" if is_rebuke and _is_plain(before) else _from_rule_on(announced)
                yield label, statement, reason, sentence + reason


def _is_task(sentence: str) -> bool:
    return bool(_TASK.match(fold(sentence))) and not standing.is_standing(sentence)


def _without(opening: re.Pattern[str], sentence: str) -> str:
    return sentence[found.end() :] if (found := opening.match(fold(sentence))) else sentence


def _label(sentence: str, is_rule: bool, is_correction: bool) -> Label | None:
    words = words_only(sentence)
    if not _is_plain(sentence) or length(sentence) < 12 or _POINTS_BACK.search(words):
        return None
    if not standing.may_be_rule(sentence):
        return None
    if _DECIDED.match(words) and _BECAUSE.search(words) and not standing.is_standing(sentence):
        return "decision"
    if is_rule or (is_correction and _USE_INSTEAD.match(words)):
        return "rule"
    is_about_project = (anchors(sentence) or re.search(r"\d", sentence)) and not dangles(sentence)
    return "fact" if is_correction and is_about_project and _CONTRAST.search(words) else None


def _is_plain(sentence: str) -> bool:
    """Short, not a question, and not the inside of a quotation."""
    is_question = (sentence.endswith(("?", "？", "吗")) or _ASKS.match(sentence)) and not _POLITE_ORDER.search(sentence)
    return len(sentence) <= _MAX_RULE_CHARS and not is_question and sentence.count('"') % 2 == 0


def _from_rule_on(sentence: str) -> str:
    """Drops the request of the moment from "Fix the parser, and always run the tests"."""
    rule = re.search(r"(?:[,;] but|[,;]? and) (?=always |never |from now on)|[，；](?=以后|今后|从现在)", sentence)
    return sentence[rule.end() :] if rule and not standing.is_standing(sentence[: rule.start()]) else sentence
