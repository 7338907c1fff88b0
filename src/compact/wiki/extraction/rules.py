"""What the user laid down: standing rules, decisions with their reason, and corrections.

Only words that a person typed are read, less whatever they pasted or quoted.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from compact.wiki.extraction.prose import anchors, capitalised, dangles, length, sentences, words_only
from compact.wiki.extraction.reading import Reading
from compact.wiki.findings import Finding, Label
from compact.wiki.markup import one_line
from compact.wiki.words import fold

_TYPED_CHARS = 1_200
_MAX_RULE_CHARS = 400


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_QUOTED_BLOCK = re.compile(
    r"(```|~~~|\"\"\").*?(?:\1|\Z)|<([\w-]{3,40})(?: [^>\n]{0,200})?>\n.*?(?:</\2>|\Z)", re.DOTALL
)
_PASTE_FOLLOWS = _pattern(
    r"\b(?:says?|said|wrote|reads|logs?|output|errors?|readme|docs?|message|e-?mail|text|contents?|review|feedback|"
    r"comments?|plan|prompt|issue|translate|summari[sz]e|pasted?)\b[^:\n]{0,40}:(?:\s|$)|(?:日志|输出|报错|内容|翻译|写着|说)[^：\n]{0,8}[:：]"
)
_NOT_TYPED = re.compile(
    r"\s*(?:>|\||//|\$ |#{1,6} |\[?\d{2,4}[-:]\d\d|\[?(?:INFO|WARN|ERROR|DEBUG)|\w*(?:rror|arning):)"
)
_LEAD_IN = _pattern(
    r"(?:(?:ok(?:ay)?|no|nope|yes|good|great|thanks|wait|oh|btw|by the way|actually|also|and|but|so|note|important|"
    r"(?:one|another|a|new|house|project|standing|general) (?:more )?(?:thing|rule)(?: [\w ]{1,30}(?=:))?|rule|reminder|"
    r"that['’]s (?:wrong|not right))\b[,.:!—– -]*|(?:好的?|不对|不|对了|另外|还有|注意|规则)[,:，：。]\s*)+"
)
_FROM_NOW_ON = (
    r"\b(?:from (?:now|here) on|going forward|henceforth|(?:^|, )in (?:the )?future,? (?=please|always|never|use|do|make|run)|"
    r"as a (?:general )?rule)|(?:^|[,;:、])\s*(?:请|你|我们|记住)*(?:以后|今后|往后|从现在(?:开始|起)|从今(?:天起|以后|往后))"
    r"(?!再[说看做]|可能|也许|会|有空)"
)
_ALWAYS = r"(?:always|never(?: ever)?|(?:do not|don['’]?t) ever) (?!mind|been|seen|had|heard|the\b|an?\b|\w+(?:[^sr]ing|[^e]ed|[^s]s)\b)"
_STANDING = _pattern(
    rf"{_FROM_NOW_ON}|(?:^|[:;,—] ?| - )(?:(?:and|but|please|remember to|make sure (?:to|you)|be sure to),? )*{_ALWAYS}"
    rf"|\b(?:you|we) (?:should|must|need to|have to) {_ALWAYS}|^(?:we|I want you to) {_ALWAYS}(?!get|got|see|hit|end)"
    r"|^(?!it\b|this\b|that\b)[\w ./-]{3,50} must (?:always|never)\b|^(?:please )?remember(?: that|:)"
    r"|^(?:whenever|every time|each time|any time) you\b[^,]{3,80}, (?!it|the|I|you)"
    r"|^(?:in|for) this (?:repo|repository|project|codebase),? (?:we|use|always|never|do not|don['’]t|all|please)\b"
    r"|^(?:we|I) prefer\b.*\b(?:over|to)\b|^we (?:only |don['’]t |do not )?use\b.*\b(?:not|never|here|in this|instead of)\b"
    r"|^(?:please )?(?:use|do not|don['’]t)\b.*\b(?:in this (?:repo|repository|project|codebase)|anywhere|everywhere|ever)\b"
    r"|(?:^|[,;:])(?:请|你|我们|记住|记得)*(?:永远|始终|一律|绝不|绝对不|禁止|严禁|务必|千万[不别]|任何时候|不要再|别再|总是(?=先|要|使?用|在|把))"
    r"|(?:一律|永远不要|永远别|必须始终)|(?:每次|每当|之?前).{0,20}(?:都要|都必须|一定要|必须|务必|总是先)|^请?记住|(?:本|这个)(?:项目|仓库).{0,12}(?:统一|只用|必须|不要|不用)"
)
_PROHIBITION = _pattern(
    r"^(?:please )?(?:(?:do not|don['’]?t) (?:use|touch|edit|modify|commit|push|add|import|call)|stop using|"
    r"(?:we|you) (?:should|must)(?: not|n['’]t))\b|^请?(?:不要|别)(?:使?用|修改|改动?|动|提交)"
)
_LASTING_OBJECT = _pattern(
    r"\b(?:us(?:e|ing)|generated|folder|directory|default|directly|by hand|manually|main|master)\b|\w/(?:\s|\.|$)|用|目录|生成|直接|手动"
)
_USE_INSTEAD = _pattern(
    r"^(?:please )?use\b.{2,60}\b(?:not|instead of|rather than)\b|^请?用.{1,20}(?:不要用|别用|而不是)"
)
_ONE_OFF = _pattern(
    r"\b(?:for now|this (?:time|once|task|session|PR|run|turn|change|review|case|one|branch)|today|yet|right now|until|just now)\b"
    r"|这次|本次|暂时|今天|先别|先不"
)
_PERMISSION = _pattern(
    r"\byou (?:can|may|are (?:allowed|free))\b|\bfeel free\b|\bgo ahead\b|\b(?:my|have) permission\b|\bauto-?approve\b|"
    r"\b(?:always|on,?) (?:allow|approve|accept)\b|\bit['’]?s (?:ok|okay|fine)\b|"
    r"\b(?:never|don['’]?t|do not|no need to|stop) (?:need to |have to |bother )?(?:ask|confirm|prompt)|"
    r"^(?!.*\b(?:never|not|don['’]?t)\b).*\bwithout (?:asking|confirm|approval|permission|checking with)|"
    r"(?<![不])(?:可以|允许)|随便|(?:不用|无需|不必|不要|不需要)再?(?:问|询问|确认)"
)
_POINTS_BACK = _pattern(
    r"^\W*(?:[\w'’]+\W+){0,2}?(?:[\w'’]+) (?:it|that|this|them|those|so)(?: again| like that| anymore|\W*$|,)|[这那]样|[这那]么"
)
_GOES_ON = _pattern(r"(?:because|otherwise|it['’]?s?|they(?:['’]re)?|use\b.*\binstead)\b|因为|否则|不然|改用")
_DECIDED = _pattern(
    r"(?:we(?:['’]ve| have)? (?:decided|chose|picked|went with)|we(?:['’]re| are|['’]ll| will) (?:going with|go with|use|using|stick)|"
    r"let['’]?s (?:use|go with|stick|keep|switch to)|I(?:['’]ve)? decided|decision:).{5,}\b(?:because|since|so that)\b.{10,}"
    r"|(?:我们)?(?:决定|选择|选用|采用).{2,}因为.{4,}"
)
_CORRECTION = _pattern(r"(?:no|nope|actually|that['’]s (?:wrong|not right))\b[,.:!—–-]|不对|不是|错了")
_CONTRAST = _pattern(r"\b(?:is|are|lives?|runs?|uses?|listens?)\b.{2,80}(?:, not|\binstead of)\b|不是|不在")


def findings(reading: Reading) -> Iterator[Finding]:
    for index, message in reading.user_messages():
        for line in typed_lines(reading.text(message.text)):
            said = sentences(line)
            for sentence, following in pairwise([*said, ""]):
                statement = sentence[lead.end() :] if (lead := _LEAD_IN.match(fold(sentence))) else sentence
                if label := _label(statement, is_correction=bool(_CORRECTION.match(fold(line)))):
                    statement = _from_rule_on(statement)
                    reason = f" {following}" if _GOES_ON.match(fold(following)) and _is_plain(following) else ""
                    source = reading.source(index, "user-stated", sentence + reason, message.at)
                    title = capitalised(statement)
                    yield Finding(label=label, title=title, statement=title + reason, source=source, gist=statement)


def typed_lines(message: str) -> Iterator[str]:
    """Of a long message, which is mostly pasted, only the first and last paragraph."""
    paragraphs = [part for part in re.split(r"\n\s*\n", _QUOTED_BLOCK.sub("\n\n", message)) if part.strip()]
    is_long = sum(map(len, paragraphs)) > _TYPED_CHARS
    if is_long:
        is_document = sum(part.lstrip().startswith(("#", "**")) for part in paragraphs) > 1
        paragraphs = paragraphs[:1] + (paragraphs[1:][-1:] if not is_document else [])
    is_pasted = False
    for paragraph in paragraphs:
        # Typed words may follow a paste, but then they have to say that they are the user's own.
        is_pasted = is_pasted and not (is_long or re.search(_FROM_NOW_ON, fold(paragraph), re.IGNORECASE))
        lines = re.sub(r"(?<=[a-z,])\n(?=[a-z])(?!always|never|do)", " ", paragraph).splitlines()
        for line in lines if len(paragraph) <= _TYPED_CHARS else [lines[0][:_TYPED_CHARS], *lines[1:][-1:]]:
            if is_pasted or _NOT_TYPED.match(line) or len(line) > _TYPED_CHARS:
                continue
            paste = _PASTE_FOLLOWS.search(line)
            is_pasted = bool(paste and not is_standing(sentences(line[: paste.end()])[-1]))
            typed = line[: paste.start()] if paste and is_pasted else line
            yield one_line(re.sub(r"^\s*(?:[-*•#]|\d+[.)、])\s*|\*\*", "", typed))


def is_standing(sentence: str) -> bool:
    return bool(_STANDING.search(words_only(sentence)))


def may_be_rule(sentence: str) -> bool:
    """False for a permission and for a request that is only about the work in hand."""
    prose = words_only(sentence)
    return not (_PERMISSION.search(prose) or (_ONE_OFF.search(prose) and not re.match(_ALWAYS, prose, re.IGNORECASE)))


def _label(sentence: str, *, is_correction: bool) -> Label | None:
    prose = words_only(sentence)
    if not _is_plain(sentence) or length(sentence) < 12 or _POINTS_BACK.search(prose):
        return None
    is_prohibition = _PROHIBITION.match(prose) and _LASTING_OBJECT.search(fold(sentence))
    if is_standing(sentence) or is_prohibition or (is_correction and _USE_INSTEAD.match(prose)):
        return "rule" if may_be_rule(sentence) else None
    if _DECIDED.match(prose) and not _ONE_OFF.search(prose):
        return "decision"
    is_about_project = (anchors(sentence) or re.search(r"\d", sentence)) and not dangles(sentence)
    return "fact" if is_correction and is_about_project and _CONTRAST.search(prose) else None


def _is_plain(sentence: str) -> bool:
    """Short, not a question, and not the inside of a quotation."""
    is_question = sentence.endswith(("?", "？", "吗")) and not re.match(
        r"(?i).{0,20}(?:can|could) you always", sentence
    )
    return len(sentence) <= _MAX_RULE_CHARS and not is_question and sentence.count('"') % 2 == 0


def _from_rule_on(sentence: str) -> str:
    """Drops the request of the moment from "Fix the parser, and always run the tests"."""
    rule = re.search(r"[,;] (?:and|but) (?=always |never |from now on)|[，；](?=以后|今后|从现在)", sentence)
    return sentence[rule.end() :] if rule and not is_standing(sentence[: rule.start()]) else sentence
