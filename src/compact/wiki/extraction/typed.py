"""The words that a person typed, less whatever they pasted or quoted."""

import re
from collections.abc import Iterator

from compact.wiki.extraction.cues import cue
from compact.wiki.markup import one_line
from compact.wiki.words import fold

FROM_NOW_ON = cue(r"""
    from (?:now|here|today) on(?! (?:the|it|this) (?!.*\b(?:should|must|needs?|has to|go(?:es)?)\b))
    (?<!keep )(?<!\Wm )(?<!\Wre )(?<!is )(?<!are )(?:going|moving) forward(?! with| until| to)
    as a (?:general )?rule(?!,? (?:this|it|that)\b) | ^for (?:the |all )?future
    ^(?:in (?:the )?future,?|next time,)(?= (?!(?:we|I|it|the|this|there|maybe|\w+[^s]s)\b)) | 以后都(?!.*了\W*$)
    (?:^|[,;:])(?:请|你|我们)*(?:以后|今后|从现在(?:开始|起))(?!再[说看做]|可能|也许|会|的.*会|有空)
""")
_DIRECTS = cue(f"{FROM_NOW_ON.pattern} | ^always | ^never")
_TYPED_CHARS = 1_200
_BLOCK = "> …"
"""Stands for a quoted block. What follows it was typed."""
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
        is_pasted = is_pasted and not (is_long or paragraph == _BLOCK or FROM_NOW_ON.search(fold(paragraph)))
        lines = re.sub(r"(?<=[a-z,])\n(?=[a-z])(?!always|never|do)", " ", paragraph).splitlines()
        for line in lines if len(paragraph) <= _TYPED_CHARS else [lines[0][:_TYPED_CHARS], *lines[1:][-1:]]:
            if is_pasted or _NOT_TYPED.match(line) or len(line) > _TYPED_CHARS:
                continue
            line = _INLINE_ERROR.sub(".", line)
            paste = _PASTE_FOLLOWS.search(line)
            is_pasted = bool(paste and not _DIRECTS.search(fold(line[: paste.end()])))
            typed = line[: paste.start()] if paste and is_pasted else line
            yield one_line(re.sub(r"^\s*(?:-(?!-)|[*•]|#(?!\d)|\d+[.)、](?!\d))\s*|\*\*", "", typed))
