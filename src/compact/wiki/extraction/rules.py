"""What the user laid down. A rule says itself that it lasts. Any other correction or preference is only suggested."""

import re
from collections.abc import Iterator

from compact.history.steps import CommandText
from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.dialogue import OPENING, Dialogue
from compact.wiki.extraction.prose import anchors, capitalised, dangles, length, sentences, words_only
from compact.wiki.extraction.typed import FROM_NOW_ON, typed_lines
from compact.wiki.findings import SUGGESTION, Finding, Label
from compact.wiki.words import fold

_MAX_CHARS = 400
_SHORT_LINE_CHARS = 220
_MAX_REMARK_CHARS = 500
_MOST_SUGGESTIONS = 12

_CLAUSE = r"(?:^|[:;,—] ?| - |\b(?:and|but) )(?:(?:so|please|remember to|make sure (?:to|you)|(?:can|could) you),? )*"
# An order goes on with a bare verb. "Always fails" and "never seen" are complaints.
_ALWAYS = (
    r"(?:always|never(?:,? ever)?|do(?: not|n'?t) ever) "
    r"(?!(?:mind|is|been|seen|had|heard|got|saw|said|the|an?|on|in|\w{3,}ing|\w+[^e]ed|\w+[^su]s"
    r"|(?:get|see|hit|end) (?:this|that|it|an?|up|\d+|\w+ing))\b)[\w`]+"
)
_LASTS = cue(rf"""
    ^(?!(?:it|they|the|this|that|I|we|you)\b[^:;]*$).*?{_CLAUSE}{_ALWAYS} | ^I (?:always|never) want
    {_CLAUSE}(?:we|let's|(?:you|we) (?:should|must)|I want you to) {_ALWAYS}(?! this| that)
    ^(?!(?:it|this|that|the)\b)(?:[\w./-]+ ){{1,3}}must (?:always|never)
    ^(?:please )?(?:remember|keep in mind)(?: that|[:,])(?! I\b| this| it\b)
    ^(?:whenever|(?:every|each) time) you (?!are|get|have|can|want)[^,]+, (?!it|I|the|an? )
    ^(?!.*\b(?:it|I|fails?)\b).*\b(?:before|after) (?:each|every) (?:commit|push|change)
    ^(?:in|for) this (?:repo|project|codebase),? (?:we(?! ha[vd])|use|don't)
    ^(?:keep|use|don't) .* in this (?:repo|codebase)\W*$
    ^under no circumstances | ^(?:our|the team) conventions? (?:here )?(?:is|are)(?! not| un)
    (?:^|[,;:])(?:请|你|我们)*(?:永远|始终|绝不|禁止|严禁|总是(?=使?用|先|要))(?!报|失败|无法|卡|没)
    ^(?!把).*一律 | 每次.*都要(?![等花]) | ^请?记住(?!.*了\W*$)
""")
_ANNOUNCED = re.compile(
    r"(?i)(?:(?!(?:add|create|write|the)\b)[\w']+ ){0,3}(?:rules?|conventions?)(?: of thumb)?: ?"
    r"|\w{0,5}(?:规则|规范|约定)[是:：]+"
)
_LEAD_IN = re.compile(
    r"(?i)(?:(?:ok(?:ay)?|no(?=[,.:!])|yes|oh|important(?=:)|btw|actually|also|and|but|so|不对|另外)[,.:!，： -]+)*"
)
_ONE_OFF = cue(
    "for now | (?<!from )today | yet | this (?:time|once|task|session|one) | 这次 | 暂时 | 今天 | 先别 | 先不"
)
_BOUNDED = cue(r"(?:for|in|during) this (?!repo|project|code|app|team)\w+ | ^(?:while|until|during)")
# What follows an order to make something says how that thing behaves, unless it is about how to work.
_ORDERS_A_THING = cue(r"(?:write|add|create|implement|build) an? | (?:set|rename|change) the | fix [^.,]+(?=:)")
_ON_WORKING = cue(r"use | run | and(?= always| never) | also | remember | please | we | you")
_PERMISSION = cue(r"""
    you(?: can| may|(?: are|'re) (?:allowed|free))(?!'t| not| never) | feel free | go ahead | auto-?approve
    always (?:allow|approve)
    (?<!never )(?<!not )(?<!n't )(?:skip|bypass) (?:all |the )?(?:permission|approval|confirmation)s?
    (?:my|have) permission
    (?:never|don'?t|do not|no need to|stop) (?:\w+ to )?(?:ask|confirm|prompt)\w* | (?:^|, ?)it'?s (?:ok|okay|fine)
    ^(?!.*\b(?:never|not|don'?t|no)\b).*\bwithout (?:asking|confirm\w*|approval|permission|checking)
    (?<!不)(?:可以|允许) | (?:不用|无需|不必|不要|不需要|别)再?(?:问|询问|确认)
""")
_REPORTS = cue(r"""
    (?<!I )(?:said|says) | (?:is|are) (?:broken|failing) | fails | crashes | still
    (?:not|n't|nt) (?:\w+ )?(?:work|show|see)\w*
    not sure | (?:do not|don'?t) (?:know|understand|remember) | 没有?生效 | 报错
""")
_POINTS_BACK = cue(r"^(?:\S+ ){1,3}?(?:it|that|this|them|those|so)(?: again| like that| anymore|\W*$|,) | [这那][样么]")
_ASKS = cue(
    r"why | what | how | where | which | (?:do|does|did|is|are|should|would|could|can)(?:n't)? (?:we|you|I|it|there)"
)
_ADDRESSES_AGENT = cue(r"(?:can|could) you (?:please )?(?:always|never|stop|.* without) | why (?:do|did|are) you")
_GOES_ON = cue(r"because | otherwise | it'?s? | they(?:'re)? | use\b.*\binstead | 因为 | 否则 | 不然 | 改用")
_DECIDED = cue(r"""
    (?:we|I)(?:'ve| have)? (?:decided|chose|picked|went with) | let'?s (?:use|go with|stick|keep|switch to)
    decision:
    we(?:'re| are|'ll| will) (?:going with|go with|use|using|stick\w*) | (?:我们)?(?:决定|选择|选用|采用|就用|还是用)
""")
_BECAUSE = cue(r"(?:because|since|so that) .{8,} | (?<=\w\w): .{15,} | 因为.{4,}")
_CORRECTION = cue(r"(?:no|nope|actually|that's (?:wrong|not right))[,.:!—–-] | 不对 | 不是 | 错了")
_CONTRAST = cue(r"(?:is|are|lives?|runs?|uses?|listens?)\b.{2,80}(?:, not|\binstead of) | 不是 | 不在")
# The grammar of a correction, in three strengths. None of it names a subject.
_FORBIDS = cue(r"""
    do(?: not|n'?t) | never | always | stop \w+ing | avoid\w* | prefer\w* | must | should(?: not|n'?t)
    ^no \w+ | hate
    , (?:not|no) | instead | rather | 不要 | 别 | 不[准许能] | 不用 | 必须 | 避免 | 尽量 | 优先 | 统一 | 喜欢
""")
_CORRECTS = cue(rf"""
    {_CLAUSE}(?P<from>do(?: not|n'?t)(?! worry| know| think)|never(?! mind)|stop \w+ing|avoid|no(?! need| \w+\W*$) \w+)
    {_CLAUSE}(?:always|(?:we|you) (?:do|should|must)(?: not|n'?t)|I (?:prefer|hate|don'?t want)|prefer)
    (?:use|run|put|write|keep)\b.*(?:, not|instead of|rather than)
    不要 | 别 | 不[准许] | 必须 | 避免 | 尽量 | 优先 | 统一
""")
_POINTS_AT = cue(r"(?:this|that|these|those)(?! repo| project| code) \w+\W*$ | (?:first|second|other) one | option")
_STEERS = cue(r"""
    not | without | too | only | should | needs? | ensure | make sure | keep\w* | want | every | each | all
    any\w* | before
    ^(?:we )?use | 应该 | 都 | 先 | 记得
""")
_PRACTICE = cue(r"commit\w* | branch\w* | tests? | TDD | review\w* | PRs? | comments? | depend\w+ | 提交 | 测试 | 注释")
_PASTED = re.compile(r"^[\[{($!/]|^(?:\S+ )?\w+_\w+:|\w=\S|[0-9a-f]{20}|\.\w+:\d")
# A question that goes on or lacks its mark, a line that only introduces, a guess, and what the user has done.
_NO_DIRECTION = re.compile(
    r"(?i)\?|[:：]$|\b(?:maybe|perhaps|I (?:guess|suspect))\b"
    r"|(?:^|[.,] )(?:wait,? )?(?:should(?:n't)?|does|will|would|why(?! do)) (?:we|that|it|this|are)\b"
    r"|^(?:I|we)(?:'ve| have)? (?:\w+ly )?(?:did(?! ?n.t (?:say|ask|tell))|saw|(?!need|asked)\w+ed)\b"
)
_STRESS = re.compile(r"(?i:fuck|shit|idiot|wtf|damn)|\b(?:NOT?|NEVER|ALL|ONLY|MUST)\b")


def findings(dialogue: Dialogue) -> Iterator[Finding]:
    suggested: list[tuple[int, Finding]] = []
    for index, message in dialogue.user_messages():
        lines = [] if isinstance(message, CommandText) else list(typed_lines(dialogue.text(message.text)))
        # In a specification, "never" describes the thing to be built.
        is_short = len(message.text) <= _MAX_REMARK_CHARS or sum(map(len, lines)) <= _SHORT_LINE_CHARS
        is_remark = is_short and sum(line.endswith((":", "：")) for line in lines) < 2
        is_listed, is_order = False, any(_ORDERS_A_THING.match(line) for line in lines[:1])
        for line in lines:
            laid_down = list(_laid_down(line, is_remark, is_listed, is_order))
            is_listed = is_listed or bool(is_remark and _ANNOUNCED.fullmatch(fold(line)))
            for label, statement, reason, quote in laid_down:
                source = dialogue.source(index, "user-stated", quote, message.at)
                title = capitalised(statement)
                yield Finding(label=label, title=title, statement=title + reason, source=source, gist=statement)
            is_one_remark = len(line) <= _SHORT_LINE_CHARS and not _NO_DIRECTION.search(line)
            for said in () if laid_down else [line] if is_one_remark else sentences(line):
                if (weight := _insistence(said, index != OPENING, dialogue.was_stopped(index))) >= (
                    3 if is_remark else 4
                ):
                    source = dialogue.source(index, "user-stated", said, message.at)
                    statement = capitalised(_without(_LEAD_IN, said))
                    # A prompt's template is repeated too, and corrects nothing.
                    gist = _correction_in(statement) if is_remark else ""
                    finding = Finding(
                        label=SUGGESTION, statement=statement, source=source, gist=gist, corrects=bool(gist)
                    )
                    suggested.append((weight, finding))
    yield from (finding for _, finding in sorted(suggested, key=lambda pair: -pair[0])[:_MOST_SUGGESTIONS])


def instructs(sentence: str) -> bool:
    """Whether it forbids, allows or lays down something. Such words reach a later agent only as a rule."""
    return any(form.search(words_only(sentence)) for form in (_FORBIDS, _LASTS, FROM_NOW_ON, _PERMISSION))


def _laid_down(line: str, is_remark: bool, is_listed: bool, is_order: bool) -> Iterator[tuple[Label, str, str, str]]:
    """Each statement with its label, the sentence that gives its reason, and the words as they were typed."""
    said = sentences(line)
    for sentence, following in zip(said, [*said[1:], ""], strict=False):
        statement = _without(_LEAD_IN, sentence)
        announced = _without(_ANNOUNCED, statement)
        words = words_only(announced)
        if (
            not _may_last(announced)
            or _POINTS_BACK.search(words)
            or _REPORTS.search(re.sub(r"(?:\b(?:if|when\w*|that|because)|, (?:it|they))\b.*", "", words))
        ):
            continue
        reason = f" {following}" if _GOES_ON.match(fold(following)) and _may_last(following) else ""
        is_of_the_task = _BOUNDED.search(words) or (
            is_order and not (_ON_WORKING.search(words) or _PRACTICE.search(words))
        )
        lasts = is_listed or announced != statement or (_LASTS.search(words) and not is_of_the_task)
        if FROM_NOW_ON.search(words) or (is_remark and lasts):
            yield "rule", _from_rule_on(announced), reason, sentence + reason
        elif _DECIDED.match(words) and _BECAUSE.search(words):
            yield "decision", announced, reason, sentence + reason
        elif _CORRECTION.match(fold(line)) and _CONTRAST.search(words) and _names_something(announced):
            yield "fact", announced, reason, sentence + reason


def _correction_in(statement: str) -> str:
    """The part by which it is known again. Empty for a complaint, and for what only holds where it was said."""
    words = words_only(statement)
    order = _CORRECTS.search(words)
    if not order or _POINTS_BACK.search(words) or _POINTS_AT.search(words) or _BOUNDED.search(words):
        return ""
    return statement[order.start("from") :] if order["from"] and words == fold(statement) else statement


def _insistence(said: str, is_reply: bool, was_stopped: bool) -> int:
    """How much it sounds like a correction or a preference. Interrupting the agent to say it counts too."""
    words = words_only(_without(_LEAD_IN, said))
    fewest_words = 3 if len(words) < _MAX_CHARS and _correction_in(words) else 4
    if _PASTED.search(words) or not _may_last(said) or len(words.split()) + length(words) - len(words) < fewest_words:
        return 0
    if _NO_DIRECTION.search(words) and not _ADDRESSES_AGENT.match(words):
        return 0
    marks = (
        3 * bool(_FORBIDS.search(words) or _ADDRESSES_AGENT.match(words)),
        min(len(_STEERS.findall(words)), 2) + bool(_STEERS.search(words) and is_reply),
        min(len(_PRACTICE.findall(words)), 2),
        3 * bool(_STRESS.search(words)) or words.endswith(("!", "！")),
    )
    if max(marks[0], marks[3]) < 3 and _POINTS_BACK.search(words.removesuffix(" all")):
        return 0
    return sum(marks) + (was_stopped and any(marks)) + (is_reply and sum(marks) > 1) - 3 * bool(_REPORTS.search(words))


def _may_last(sentence: str) -> bool:
    """Not a question, a permission, the inside of a quotation, or said to be for the moment."""
    words = words_only(sentence)
    is_question = (sentence.endswith(("?", "？", "吗")) or _ASKS.match(words)) and not _ADDRESSES_AGENT.match(words)
    is_whole = length(sentence) >= 12 and len(sentence) <= _MAX_CHARS and sentence.count('"') % 2 == 0
    return is_whole and not (is_question or _ONE_OFF.search(words) or _PERMISSION.search(words))


def _names_something(sentence: str) -> bool:
    return bool(anchors(sentence) or re.search(r"\d", sentence)) and not dangles(sentence)


def _without(opening: re.Pattern[str], sentence: str) -> str:
    return sentence[found.end() :] if (found := opening.match(fold(sentence))) else sentence


def _from_rule_on(sentence: str) -> str:
    """Drops the request of the moment from "Fix the parser, and always run the tests"."""
    rule = re.search(r"(?:[,;] but|[,;]? and) (?=always |never |from now on)|[，；](?=以后|今后|从现在)", sentence)
    before = words_only(sentence[: rule.start()]) if rule else ""
    return sentence[rule.end() :] if rule and not (_LASTS.search(before) or FROM_NOW_ON.search(before)) else sentence
