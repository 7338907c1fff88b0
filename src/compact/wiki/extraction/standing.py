"""Whether a sentence tells the agent how to work from now on.

It has to direct: as an order, a norm, a habit or a taste. And it has to last: either it says so, or it is about a
working practice in general, and points at nothing in the work in hand.
"""

import re

from compact.wiki.extraction.cues import cue
from compact.wiki.extraction.prose import length, words_only
from compact.wiki.words import fold

_MAX_MAXIM_CHARS = 160
_MAX_SUBJECT_CHARS = 60
_CLAUSE = r"(?:^|[:;,—] ?| - )(?:(?:and|but|so|then|just|please|pls|only|try to|let's|(?:can|could) you),? )*"
_ZH_CLAUSE = r"(?:^|[,;:、]|(?<=[里中时])) ?(?:请|你|我们|咱们|记住|记得)*"
# An order goes on with a bare verb. "Always fails" and "never seen" are complaints.
_BARE_VERB = (
    r"(?:embed|alias|(?!(?:mind|been|seen|had|heard|got|get|see|saw|hit|end|said|the|an?|on|in"
    r"|\w{3,}ing|\w+[^e]ed|\w+[^su]s)\b)[\w`]+)"
)
_ALWAYS = rf"(?:always|never(?:,? ever)?|(?:do not|don'?t) ever) {_BARE_VERB}"
_DONT = r"(?:do not|don'?t)(?! (?:know|think|see|get|understand|worry|care|mind|forget|have|remember|bother)\b)"
_WAY_OF_WORKING = "(?:uses?|writes?|follow|mock|deploy|release)"
_NOT_A_REPORT = r"^(?!(?:it|they|the|this|that|I|we|you)\b[^:;]*$)"

_ORDER = cue(rf"""
    {_CLAUSE}(?:{_DONT}|use|prefer|avoid|keep|stick|make sure|be sure|ensure|remember to|follow|leave|treat|ask|tell)
    {_CLAUSE}(?:(?:re-?)?run|write|put|add|update|document|check|commit|open|create|name|wrap|log|bump|regenerate)
    {_CLAUSE}(?:answer|reply|respond|explain|show|give|include|mention|format|test|squash|rebase|sign|pin|be|go|do)
    {_ZH_CLAUSE}(?:不要|别(?!的)|不准|不许|不得|尽量|优先|避免|保持|使?用) | 先(?:问|跑|运行|写|备份|确认) | 记得[^之]
""")
_NORM = cue(r"""
    must(?:n't)? | should(?:n't)?(?! (?:have been|work|pass|be able)) | (?:needs?|has|have) to | not allowed | forbidden
    needs? an?
    (?:goes|go|belongs?) (?:in|into|under|next to|through) | ^no [\w/ -]+ (?:in|on|around|without)
    (?:are|is) (?:always|never) \w+ed | always (?:comes?|go|goes|lives?|uses?)
    必须 | 都(?:要|需要|得|先|用|不能) | 要先 | 一定要 | 应该 | 统一 | 只用 | 不用 | [使采]用 | 都?放[在到]
""")
_TASTE = cue(r"""
    ^(?:I|we)(?: really| generally)? (?:prefer|hate|dislike|(?:don't|do not) (?:like|want)|like .{3,40} better)
    ^I'd (?:rather|prefer) | ^I(?:'d like| want) (?:all|every) | 我(?:不?喜欢|讨厌|不希望|习惯|更?倾向)
""")
_NORM_FOR_PEOPLE = cue(r"(?:we|you) (?:should|must)(?: not|n't) | no")
_HABIT = cue(rf"""
    {_CLAUSE}(?:in this \w+ )?(?:we|our team|this (?:repo|project|codebase)) (?:only |don'?t |do not )?{_WAY_OF_WORKING}
    {_ZH_CLAUSE}(?<=我们)(?:只|不|统一)?使?用
""")

FROM_NOW_ON = cue(rf"""
    from (?:now|here) on | (?:going|moving) forward | henceforth | as a (?:general )?rule | ^(?:for|in) all future
    ^for the future | ^in (?:the )?future,? please | ^in general,? I want | make it a habit | ^接下来(?:所有|都|一律)
    {_ZH_CLAUSE}(?:以后|今后|往后|从现在(?:开始|起)|从今(?:天起|以后|往后))(?!再[说看做]|可能|也许|会|有空)
""")
# These direct and last at once.
_STANDING = cue(rf"""
    {_NOT_A_REPORT}.*\band {_ALWAYS} | ^I (?:always|never) want
    {_NOT_A_REPORT}.*?{_CLAUSE}(?:(?:remember to|(?:make|be) sure (?:to|you)) )*{_ALWAYS}
    (?:you|we) (?:should|must|need to|have to) {_ALWAYS} | {_CLAUSE}(?:we|I want you to|I'd like you to) {_ALWAYS}
    ^(?!(?:it|this|that|the)\b)(?:[\w./-]+ ){{1,4}}(?:must|should) (?:always|never) | under no circumstances
    {_CLAUSE}(?:stop|quit) (?!(?:work|runn|wait|everyth|anyth)ing)\w+ing (?!and|now) | ^no more .* please
    ^(?:please )?(?:remember|(?:keep|bear) in mind)(?: that|[:,])(?! I\b).*\b(?:is|are|must|have|uses?|needs?|runs?)
    {_ZH_CLAUSE}(?:[绝决]不|绝对不|禁止|严禁|务必|千万[不别]|任何时候|不要再|别再|从不使?用)
    {_ZH_CLAUSE}(?:(?:永远|始终)(?!报|失败|无法|卡|不行|没|出现|提示)|总是(?=先|要|使?用|在|把|运行|写))
    一律 | 永远不要 | 永远别 | 必须始终 | ^请?记住
""")
# These make a sentence last, if it directs.
_LASTING = cue(r"""
    (?:^|, ?)(?:in (?:the )?future|next time|in general|generally)(?! (?:it|we|I)\b)
    ever | any ?more | at all times | , never | always$ | (?:whenever|(?:every|each|any) ?time) you
    (?:before|after|with|on|for) (?:each|every|any) (?:change|commit|push|PR|edit|task)
    每次 | 每当 | 凡是 | 下次 | 以后都
""")
# With a plain order, these only say where to work: "Rename it in this repo".
_PROJECT_WIDE = cue(r"""
    (?:in|for|across|throughout) (?:this|our|the whole) (?:repo|repository|project|codebase|team|app)
    ^this (?:repo|project|codebase) | ^our team | (?:本|这个|我们的?)(?:项目|仓库|团队)
""")
# These do so too, unless they are the conditions of one task.
_RECURRING = cue(r"""
    ^by default | ^ask (?:me )?before | anywhere | everywhere | for everything
    (?:where|wherever|when|whenever) possible | by hand
    unless I
    without (?:asking|my) | before (?:you )?(?:commit|push|merg|releas|deploy)\w*
    ^(?:when|if) you (?:add|change|edit|touch|write|create|modify|remove|rename|fix) (?!th[ie]s|that|it)
    ^when (?:writ|add|creat|chang|edit)ing (?!th) | ^默认 | (?:提交|合并|推送|发布)之?前
""")
# What a user has habits about, in the form in which it means the whole kind.
_PRACTICE = cue(r"""
    (?<!the )(?<!my )(?:commits|(?:commit|log) messages|branches|branch names|PRs|pull requests)
    (?<!the )(?<!my )(?:tests|mocks|comments|docstrings)
    (?<!the )(?:functions|methods|classes|components|handlers|controllers|endpoints|modules|variables|constants|names)
    (?<!the )(?:imports|exports|dependencies|libraries|migrations|exceptions|errors|secrets|types|type hints|scripts)
    (?<!the )(?:code|emojis?|spelling|tabs|semicolons|inheritance|abstractions|\w+ files|answers|replies|logic|values)
    (?:all|every|any) new | ^all(?! the| of) | every (?:commit|PR|function|endpoint|migration|query) | better than
    snake_case | camelCase | force-push | generated | directly | (?:to|on) (?:main|master) | default \w+ config
    folder | directory | \w+/(?![\w*]) | (?:don'?t|do not) use | only from
    注释 | 测试[里中] | 提交信息 | 命名 | 单元测试 | 依赖 | 新代码 | 封装 | 缩进 | 组件 | 密钥 | ^所有 | 自动提交 | 目录
    生成
    直接 | 手动 | 统一 | (?:不要|不许|别)用
""")
_THE_WORK_IN_HAND = cue(r"""
    this | these | those | here | now | (?:for|of|about|with|in|on|like|do) (?:that|it) | (?:any|other) files
    I think | maybe | probably | that one | (?:show|tell|give) me | the (?:\w+ )?(?:page|screen|list|view|form)
    这[个些里] | 那[个些] | 现在 | 一下 | 先
""")
_RESTRAINT = cue(rf"""
    {_CLAUSE}(?:{_DONT}|avoid|prefer|keep(?! going)|use(?! the)|stick)
    {_ZH_CLAUSE}(?:不要|别|不准|不许|尽量|优先|避免)
""")
_INSTEAD = cue(r"not | don'?t | instead | rather than | here | 不用 | 不要用 | 别用 | 不是")
_HEDGE = cue(r"might | maybe | perhaps | I wonder | 可能 | 也许 | 是不是 | 要不要")

_REPORT = cue(r"""
    ^(?!.*\b(?:if|when\w*|unless|that|which|because|or|otherwise)\b)[^,;:]*\b(?:fails|crashes|hangs|(?:is|are) broken)
    (?<!I )(?:said|says|told me) (?:that|to|we|you) | according to | ^[^,]*(?:没有?生效|很久|不了)\W*$
""")
_ONE_OFF = cue(r"""
    for now | today(?! or) | for this\W*$ | yet | right now | just now | until | when you(?:'re| are) (?:done|finished)
    这次 | 本次 | 暂时 | 今天 | 先别 | 先不
    this (?:time|once|task|session|PR|run|turn|change|review|case|one|branch)
""")
_PERMISSION = cue(r"""
    you(?: (?:can|may)|(?: are|'re) (?:allowed|free))(?!'t| not| never) | feel free | go ahead | (?:my|have) permission
    auto-?approve | (?:always|on,?) (?:allow|approve|accept) | (?:^|, ?)it'?s (?:ok|okay|fine)
    (?<!never )(?<!not )(?<!n't )(?:skip|bypass) (?:all |the )?(?:permission|approval|confirmation)s?
    (?:never|don'?t|do not|no need to|stop) (?:need to |have to |bother )?(?:ask|confirm|prompt)\w*
    ^(?!.*\b(?:never|not|don'?t|no)\b).*\bwithout (?:asking|confirm\w*|approval|permission|checking with)
    (?<!不)(?:可以|允许) | 随便 | (?:不用|无需|不必|不要|不需要|别)再?(?:问|询问|确认)
""")


def is_standing(sentence: str) -> bool:
    """Whether it says itself that it lasts."""
    words = words_only(sentence)
    if FROM_NOW_ON.search(words) or _STANDING.search(words):
        return True
    scope = _PROJECT_WIDE.search(words)
    is_general = _LASTING.search(words) or (scope and not scope.start())
    restrains = any(form.search(words) for form in (_RESTRAINT, _NORM, _TASTE, _HABIT))
    return bool(((is_general and directs(sentence)) or (scope and restrains)) and not _HEDGE.search(words))


def directs(sentence: str) -> bool:
    words = words_only(sentence)
    return any(form.search(words) for form in (_ORDER, _NORM, _TASTE, _HABIT))


def is_about_practice(sentence: str) -> bool:
    """As "Avoid default exports" is, and "Avoid the merge conflict" is not."""
    words, said = words_only(sentence), fold(sentence)
    if length(sentence) > _MAX_MAXIM_CHARS or _HEDGE.search(words):
        return False
    if _HABIT.search(words) and (_INSTEAD.search(words) or _PRACTICE.search(said)):
        return True
    if _THE_WORK_IN_HAND.search(words):
        return False
    if _RECURRING.search(words) and directs(sentence):
        return True
    if _RESTRAINT.search(words) or _TASTE.search(words):
        return bool(_PRACTICE.search(said))
    norm = _NORM.search(said[:_MAX_SUBJECT_CHARS])
    return bool(norm and _PRACTICE.search(said if _NORM_FOR_PEOPLE.match(said) else said[: norm.end()]))


def may_be_rule(sentence: str) -> bool:
    """False for a permission, a report, and a request that is only about the work in hand."""
    words = words_only(sentence)
    is_one_off = _ONE_OFF.search(words) and not re.fullmatch(r"(?i)(?:always|never) .* until .*", words)
    return not (is_one_off or _PERMISSION.search(words) or _REPORT.search(words))
