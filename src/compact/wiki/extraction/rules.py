"""What the user laid down: standing rules, decisions with their reason, and corrections.

Only words that a person typed are read, less whatever they pasted or quoted.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.prose import anchors, capitalised, dangles, length, sentences, words_only
from compact.wiki.extraction.reading import Reading
from compact.wiki.findings import Finding, Label
from compact.wiki.markup import one_line
from compact.wiki.words import fold

_TYPED_CHARS = 1_200
_BLOCK = "> …"
"""Stands for a quoted block. What follows it was typed."""
_MAX_RULE_CHARS = 400


_QUOTED_BLOCK = re.compile(r"""(?s)(```|~~~|"{3}).*?(?:\1|\Z)|<([\w-]{3,40})(?: [^>\n]{0,200})?>\n.*?(?:</\2>|\Z)""")
_NOT_TYPED = re.compile(
    r"\s*(?:[>|]|//|\$ |#{2,6} |\[?\d{2,4}[-:]\d\d|\[?(?:INFO|WARN|ERROR|DEBUG)|\w*(?:rror|arning):)"
)
_PASTED_THING = cue(r"""
    says? | said | wrote | reads | logs? | output | errors? | readme | docs? | message | e-?mail | text | contents?
    review | feedback | comments? | plan | prompt | issue | translate | summari[sz]e | pasted? | following(?! rule)
    日志 | 输出 | 报错 | 内容 | 翻译 | 写着 | 说
""")
_PASTE_FOLLOWS = re.compile(rf"{_PASTED_THING.pattern}[^:：.。\n]{{0,40}}(?::(?:\s|$)|：)", re.IGNORECASE)
_INLINE_ERROR = re.compile(r"(?:(?<=error)|(?<=output)): .+?\.(?= [A-Z])")
_ASIDE = cue(r"""
    ok(?:ay)? | no | nope | yes | good | great | thanks | wait | oh | btw | by the way | actually | also | and | but
    so | (?:note|important|rule|reminder)(?=:) | that's (?:wrong|not right) | for the record
    (?:one|another|a|new|house|project|standing|general) (?:more |new |standing )?(?:thing|rule)[\w ]{0,30}(?=[:,.])
    (?:好的?|不对|不|对了|另外|还有|注意|规则)(?=[,:，：。])
""")
_LEAD_IN = re.compile(rf"(?:{_ASIDE.pattern}[,.:!—– ，：。-]+)+", re.IGNORECASE)

_CLAUSE = r"(?:^|[:;,—] ?| - )"
_ZH_CLAUSE = r"(?:^|[,;:、]) ?(?:请|你|我们|记住|记得)*"
# An order goes on with a bare verb. "Always fails" and "never seen" are complaints.
_BARE_VERB = r"(?:embed|alias|(?!(?:mind|been|seen|had|heard|got|the|an?|on|in|\w{3,}ing|\w+[^e]ed|\w+[^su]s)\b)[\w`]+)"
_NO_SUBJECT = r"^(?!(?:it|they|the|this|that|I|we|you)\b[^:;]*$)"
_ALWAYS = rf"(?:always|never(?: ever)?|(?:do not|don'?t) ever) {_BARE_VERB}"
_FROM_NOW_ON = cue(rf"""
    from (?:now|here) on | going forward | henceforth | as a (?:general )?rule | ^(?:for|in) all future
    {_CLAUSE}in (?:the )?future,? (?:please|always|never|use|do|don't|make|run)
    {_ZH_CLAUSE}(?:以后|今后|往后|从现在(?:开始|起)|从今(?:天起|以后|往后))(?!再[说看做]|可能|也许|会|有空)
""")
_STANDING = cue(rf"""
    {_NO_SUBJECT}.*\band {_ALWAYS} | ^I (?:always|never) want
    {_NO_SUBJECT}.*?{_CLAUSE}(?:(?:and|but|please|remember to|(?:make|be) sure (?:to|you)),? )*{_ALWAYS}
    (?:you|we) (?:should|must|need to|have to) {_ALWAYS} | (?:can|could) you (?:please )?{_ALWAYS}
    ^(?:we|I want you to) (?!\w+ (?:get|see|hit|end)\b){_ALWAYS}
    ^(?!(?:it|this|that)\b)[\w ./-]{{1,50}} must (?:always|never)
    ^(?:please )?remember(?: that|:)(?! I\b).*\b(?:is|are|must|uses?|needs?|runs?|always|never|only)
    ^(?:whenever|every time|each time|any time) you\b[^,]{{3,80}}, (?!(?:it|I|you)\b){_BARE_VERB}
    ^(?:in|for) this (?:repo|repository|project|codebase),? (?:we|use|always|never|do not|don't|all|please)
    ^(?:we|I) prefer\b.*\b(?:over|to) | ^we (?:only |don't |do not )?use\b.*\b(?:not|never|here|in this|instead of)
    ^(?:please )?(?:use|do not|don't)\b.*\b(?:in this (?:repo|repository|project|codebase)|anywhere|everywhere|ever)
    {_ZH_CLAUSE}(?:[绝决]不|绝对不|禁止|严禁|务必|千万[不别]|任何时候|不要再|别再|从不使?用)
    {_ZH_CLAUSE}(?:(?:永远|始终)(?!报|失败|无法|卡|不行|没|出现|提示)|总是(?=先|要|使?用|在|把|运行|写))
    一律 | 永远不要 | 永远别 | 必须始终 | ^请?记住
    (?:每次|每当|前).{{0,20}}(?:都要|都必须|都先|一定要|必须|务必|总是(?:先|运行|要))
    (?:本|这个)(?:项目|仓库).{{0,12}}(?:统一|只用|必须|不要|不用)
""")
# A bare "don't" is usually about the work in hand, so it counts only with an object that lasts.
_PROHIBITION = cue(r"""
    (?:please )?(?:do not|don'?t) (?:use|touch|edit|modify|commit|push|add|import|call) | stop using
    (?:we|you) (?:should|must)(?: not|n't) | 请?(?:不要|别)(?:使?用|修改|改动?|动|提交)
""")
_LASTING_OBJECT = cue(r"""
    use | using | generated | folder | directory | default | directly | by hand | manually | main | master
    (?<=\w)/(?![\w*]) | 用 | 目录 | 生成 | 直接 | 手动
""")
_USE_INSTEAD = cue(r"(?:please )?use\b.{2,60}\b(?:not|instead of|rather than) | 请?用.{1,20}(?:不要用|别用|而不是)")
_ONE_OFF = cue(r"""
    for now | today(?! or) | for this\W*$ | yet | right now | just now | until
    这次 | 本次 | 暂时 | 今天 | 先别 | 先不
    this (?:time|once|task|session|PR|run|turn|change|review|case|one|branch)
""")
_PERMISSION = cue(r"""
    you (?:can|may|are (?:allowed|free))(?!'t| not| never) | feel free | go ahead | (?:my|have) permission
    auto-?approve | (?:always|on,?) (?:allow|approve|accept) | (?:^|, ?)it'?s (?:ok|okay|fine)
    (?<!never )(?<!not )(?<!n't )(?:skip|bypass) (?:all |the )?(?:permission|approval|confirmation)s?
    (?:never|don'?t|do not|no need to|stop) (?:need to |have to |bother )?(?:ask|confirm|prompt)\w*
    ^(?!.*\b(?:never|not|don'?t)\b).*\bwithout (?:asking|confirm\w*|approval|permission|checking with)
    (?<!不)(?:可以|允许) | 随便 | (?:不用|无需|不必|不要|不需要)再?(?:问|询问|确认)
""")
_POINTS_BACK = cue(r"^(?:\S+ ){1,3}?(?:it|that|this|them|those|so)(?: again| like that| anymore|\W*$|,) | [这那][样么]")
_GOES_ON = cue(r"because | otherwise | it'?s? | they(?:'re)? | use\b.*\binstead | 因为 | 否则 | 不然 | 改用")
_DECIDED = cue(r"""
    (?:we|I)(?:'ve| have)? (?:decided|chose|picked|went with) | let'?s (?:use|go with|stick|keep|switch to) | decision:
    we(?:'re| are|'ll| will) (?:going with|go with|use|using|stick\w*) | (?:我们)?(?:决定|选择|选用|采用)
""")
_BECAUSE = cue(r"(?:because|since|so that) .{8,} | 因为.{4,}")
_NAMED_A_RULE = cue("rule | 规则")
_CORRECTION = cue(r"(?:no|nope|actually|that's (?:wrong|not right))[,.:!—–-] | 不对 | 不是 | 错了")
_CONTRAST = cue(r"(?:is|are|lives?|runs?|uses?|listens?)\b.{2,80}(?:, not|\binstead of) | 不是 | 不在")


def findings(reading: Reading) -> Iterator[Finding]:
    for index, message in reading.user_messages():
        for line in typed_lines(reading.text(message.text)):
            said = sentences(line)
            for sentence, following in pairwise([*said, ""]):
                statement = sentence[lead.end() :] if (lead := _LEAD_IN.match(fold(sentence))) else sentence
                is_announced = bool(lead and _NAMED_A_RULE.search(lead[0]))
                if label := _label(statement, bool(_CORRECTION.match(fold(line))), is_announced):
                    statement = _from_rule_on(statement)
                    reason = f" {following}" if _GOES_ON.match(fold(following)) and _is_plain(following) else ""
                    source = reading.source(index, "user-stated", sentence + reason, message.at)
                    title = capitalised(statement)
                    yield Finding(label=label, title=title, statement=title + reason, source=source, gist=statement)


def typed_lines(message: str) -> Iterator[str]:
    """Of a long message, which is mostly pasted, only the first and last paragraph."""
    paragraphs = [
        part for part in re.split(r"\n\s*\n", _QUOTED_BLOCK.sub(f"\n\n{_BLOCK}\n\n", message)) if part.strip()
    ]
    is_long = sum(map(len, paragraphs)) > _TYPED_CHARS
    if is_long:
        is_document = sum(part.lstrip().startswith(("#", "**")) for part in paragraphs) > 1
        paragraphs = paragraphs[:1] + (paragraphs[1:][-1:] if not is_document else [])
    is_pasted = False
    for paragraph in paragraphs:
        # Typed words may follow a paste, but then they have to say that they are the user's own.
        is_pasted = is_pasted and not (is_long or paragraph == _BLOCK or _FROM_NOW_ON.search(fold(paragraph)))
        lines = re.sub(r"(?<=[a-z,])\n(?=[a-z])(?!always|never|do)", " ", paragraph).splitlines()
        for line in lines if len(paragraph) <= _TYPED_CHARS else [lines[0][:_TYPED_CHARS], *lines[1:][-1:]]:
            if is_pasted or _NOT_TYPED.match(line) or len(line) > _TYPED_CHARS:
                continue
            line = _INLINE_ERROR.sub(".", line)
            paste = _PASTE_FOLLOWS.search(line)
            is_pasted = bool(paste and not is_standing(sentences(line[: paste.end()])[-1]))
            typed = line[: paste.start()] if paste and is_pasted else line
            yield one_line(re.sub(r"^\s*(?:[-*•#]|\d+[.)、])\s*|\*\*", "", typed))


def is_standing(sentence: str) -> bool:
    prose = words_only(sentence)
    return bool(_FROM_NOW_ON.search(prose) or _STANDING.search(prose))


def may_be_rule(sentence: str) -> bool:
    """False for a permission and for a request that is only about the work in hand."""
    prose = words_only(sentence)
    return not (
        _PERMISSION.search(prose)
        or (_ONE_OFF.search(prose) and not re.fullmatch(r"(?i)(?:always|never) .* until .*", prose))
    )


def _label(sentence: str, is_correction: bool, is_announced: bool) -> Label | None:
    prose = words_only(sentence)
    if not _is_plain(sentence) or length(sentence) < 12 or _POINTS_BACK.search(prose):
        return None
    is_prohibition = _PROHIBITION.match(prose) and _LASTING_OBJECT.search(fold(sentence))
    if is_announced or is_standing(sentence) or is_prohibition or (is_correction and _USE_INSTEAD.match(prose)):
        return "rule" if may_be_rule(sentence) else None
    if _DECIDED.match(prose) and _BECAUSE.search(prose) and not _ONE_OFF.search(prose):
        return "decision"
    is_about_project = (anchors(sentence) or re.search(r"\d", sentence)) and not dangles(sentence)
    return "fact" if is_correction and is_about_project and _CONTRAST.search(prose) else None


def _is_plain(sentence: str) -> bool:
    """Short, not a question, and not the inside of a quotation."""
    is_question = sentence.endswith(("?", "？", "吗")) and not re.match(
        r"(?i).{0,20}(?:can|could) you (?:please )?(?:always|never)", sentence
    )
    return len(sentence) <= _MAX_RULE_CHARS and not is_question and sentence.count('"') % 2 == 0


def _from_rule_on(sentence: str) -> str:
    """Drops the request of the moment from "Fix the parser, and always run the tests"."""
    rule = re.search(r"(?:[,;] but|[,;]? and) (?=always |never |from now on)|[，；](?=以后|今后|从现在)", sentence)
    return sentence[rule.end() :] if rule and not is_standing(sentence[: rule.start()]) else sentence
