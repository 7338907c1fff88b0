"""Takes secrets out of text, by their shape and by what they are called. Best effort.

Redact before shortening or splitting: half a key no longer has the shape of one. Redacting twice changes nothing.
"""

import re

MASK = "REDACTED"

_SHAPES = re.compile(
    r"""
    -----BEGIN[ A-Z0-9]{0,30}PRIVATE\ KEY[ A-Z]{0,10}-----
        (?:(?:(?!-----)[\s\S]){0,20000}+-----END[ A-Z0-9]{0,50}-----|(?:\s|\\n|[A-Za-z0-9+/=]{16})*[A-Za-z0-9+/=]*)
    | (?<![A-Za-z0-9])(?:
        sk-(?:ant|proj|or|svcacct|admin)-[\w-]{12,} | sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,}
      | (?:[sr]k_(?:live|test)|whsec|gh[pousr]|github_pat|sbp|sb_secret|dop_v1|shp(?:at|ss|ca)|lin_api)_\w{12,}
      | (?:npm|hf|gsk|r8|ntn)_[A-Za-z0-9]{24,}
      | (?:glpat|xox[abeprs]|xapp|GOCSPX|tvly|pplx)-[\w-]{10,} | xai-[A-Za-z0-9]{24,} | pypi-Ag[\w-]{20,}
      | (?:AKIA|ASIA|LTAI|AKID)[A-Za-z0-9]{12,} | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | hvs\.[\w-]{20,}
      | SG\.[\w-]{16,}\.[\w-]{16,} | \d{8,10}:AA[\w-]{30,} | AGE-SECRET-KEY-\w{20,}
      | (?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )
    """,
    re.VERBOSE | re.ASCII,
)
_BARE = r"[^\s\"'`,;&<>()\[\]{}\\\u3000-\u9fff\uff00-\uffef]"
_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_-]pass|[_-]pwd|secret|token|credentials?|cookie|"
    r"(?:api|access|private|secret|account|auth|signing|encryption|license|master|app)[ _-]?key|(?-i:_KEY))"
)
_PASSWORD = re.compile(r"pass|pwd|secret|密[码碼]|口令", re.IGNORECASE)
# Each has the text that announces a secret, then the secret.
_CERTAIN = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://[^\s:/@]{0,100}:)([^\s/]{1,200})(?=@[\w\[])",
        r"(https?://)([\w-]{24,200})(?=@\w)",
        r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)([\w/-]{16,})",
        r"(authorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:bearer|basic|token) )([\w.~+/=-]{6,})",
        r"(\bcurl\b[^\n|;]{0,300}? (?:-u ?|--user[ =])[\"']?[^\s:]{1,100}:)([^\s\"'`]+)",
        r"(\b(?:mysql\w{0,5}|mariadb)\b[^\n|;]{0,200}? (?-i:-p)[\"']?|\bsshpass -p ?[\"']?)([^\s\"'`]+)",
        r"(\b(?:redis-cli\b[^\n|;]{0,200}? -a|docker login\b[^\n|;]{0,200}? -p) [\"']?)([^\s\"'`]+)",
    )
]
_ASSIGNED = re.compile(
    rf"""(?P<name>{_NAME}\\?["'`*]{{0,3}}[ \t]{{0,8}}(?::=|=>|[:=：])[ \t]{{0,8}}|--(?:password|token|api-key|secret)\ )
    (?:(?P<quote>\\?["'`])(?P<quoted>[^"'`\n\\]{{4,200}})(?=(?P=quote))|(?P<lead>\\?["'`]?)(?P<bare>{_BARE}{{4,}}))""",
    re.IGNORECASE | re.VERBOSE,
)
_SPOKEN = re.compile(
    rf"""((?:{_NAME}|\bbearer|\bkey)(?:(?:\ (?:for|of|to)(?:\ [\w.-]{{1,30}}){{1,4}}?)?\ (?:is|was|to))?:?\ ["'`]?
    |(?:密[码碼钥鑰]|秘钥|口令|令牌|凭[证据]|憑證|金鑰|パスワード|{_NAME})
    \ ?(?:[是为為用は:：=]|改成|设为){{0,2}}\ ?["'`“「]?(?<![A-Za-z_.-]))
    ({_BARE}{{6,}})""",
    re.IGNORECASE | re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"redacted|^[$%*<{…~]|^\.{0,2}/\w+[/.]|^https?://|^(?:process\.env|os\.|env\.|self\.|your[_-]|x{4})"
    r"|^(?:str(?:ing)?|none|null|nil|true|false|undefined|required|optional|bool(?:ean)?|number|bytes)\W*$",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    text = _SHAPES.sub(MASK, text)
    for pattern in _CERTAIN:
        text = pattern.sub(lambda found: found[0] if found[2].startswith("$") else found[1] + MASK, text)
    return _SPOKEN.sub(_mask_spoken, _ASSIGNED.sub(_mask_assigned, text))


def _mask_assigned(found: re.Match[str]) -> str:
    name, value = found["name"], found["quoted"] or found["bare"]
    # `token: the next word` is prose and `token = lexer.next` is code, but `PASSWORD=swordfish` is neither.
    is_literal = bool(found["quoted"]) or name.endswith(("=", "password ")) or name.isupper()
    is_password = _PASSWORD.search(name) and (is_literal or _ends_line(found))
    if _PLACEHOLDER.search(value) or not (is_password or _looks_random(value) or (is_literal and len(value) >= 16)):
        return found[0]
    return name + (found["quote"] or found["lead"]) + MASK


def _mask_spoken(found: re.Match[str]) -> str:
    value = found[2].rstrip(".!?:")
    is_marked = not found[1].isascii() or re.search(r" is [\"'`]$", found[1])
    is_named_password = _PASSWORD.search(found[1]) and (is_marked or re.search(r"\d|\w[!@#$%^*]", value))
    is_key = _looks_random(value) and len(value) >= 12 and not re.search(r"\.[a-z]{1,4}(?::\d+)?$", value)
    if _PLACEHOLDER.search(value) or not (is_named_password or is_key):
        return found[0]
    return found[1] + MASK + found[2][len(value) :]


def _ends_line(found: re.Match[str]) -> bool:
    return found.string[found.end() : found.end() + 1] in ("", "\n", "\r")


def _looks_random(value: str) -> bool:
    has_digits = len(value) >= 8 and re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return bool(has_digits or (len(value) >= 20 and len(re.findall(r"[a-z][A-Z]", value)) * 5 > len(value)))
