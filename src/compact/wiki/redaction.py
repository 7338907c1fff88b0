"""Takes secrets out of text, by their shape and by what they are called. Best effort.

Redact before shortening or splitting: half a key no longer has the shape of one. Redacting twice changes nothing.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby

MASK = "REDACTED"

_PRIVATE_KEY = re.compile(
    r"-----BEGIN[ A-Z0-9]{0,30}PRIVATE KEY[ A-Z]{0,10}-----"
    r"(?:(?:(?!-----)[\s\S]){0,20000}+-----END[ A-Z0-9]{0,50}-----|(?:\s|\\n|[A-Za-z0-9+/=]{16})*[A-Za-z0-9+/=]*)"
)
_VENDORS = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        sk-(?:ant|proj|or|svcacct|admin)-[\w-]{12,} | sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,}
      | (?:[sr]k_(?:live|test|prod)|whsec|gh[pousr]|github_pat|sbp|sb_secret|do[opr]_v1|shp(?:at|ss|ca|pa)|lin_api
          |pscale_[a-z]+|glsa|sntry[su]|shippo_(?:live|test)|duffel_(?:live|test)|dnkey|sgp|sm_[aps]at|persona_production)_[\w=.+/-]{12,}
      | (?:npm|hf|gsk|r8|ntn|rdme|tfp|glc|fo1|api_org|pnu)_[A-Za-z0-9]{24}[\w=+/-]* | ATAT[\w=-]{100,}
      | (?:nvapi|fio-u|SWM(?:TKN|KEY)-1|configcat-sdk-1|gcntfy|s-s4t2[a-z]+|v1\.0)[-/][\w+/-]{40,}
      | pat\w{14}\.[0-9a-f]{64} | \w{14}\.atlasv1\.[\w=-]{60,} | eyJrIjoi[\w+/=]{40,}
      | (?:gl(?:pat|ptt|rt|dt|ft|cbt|imt|oas|soat|agent|ffct)|xox[a-eoprs]|xapp|GOCSPX|tvly|pplx|xkeysib|PMAK
          |NR(?:AK|II|JS)|FLW(?:SEC|PUB)K_TEST|sq0(?:atp|csp))-[\w.-]{10,}
      | xai-[A-Za-z0-9]{24,} | pypi-Ag[\w-]{20,} | (?:AKIA|ASIA|ABIA|ACCA|LTAI|AKID)[A-Za-z0-9]{12,}
      | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | (?:hv[sb]|dp\.pt|dt0c01|SG)\.[\w.=-]{30,} | \d{8,10}:AA[\w-]{30,}
      | (?:AGE-SECRET-KEY|A3)-[A-Z0-9-]{30,} | (?:dapi|SK|EZ[AT]K|CLOJARS_|p8e-)(?=[a-zA-Z]*\d)[a-zA-Z0-9]{32,}
      | (?!sha|md5|commit|blob|tree|msg|resp|rs|fc|call|req|tmp)[a-z]{2,12}[_-][0-9a-f]{32,}
      | (?<![_-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
_RUN = re.compile(r"[\w+-]{24,}", re.ASCII)
_BASE64 = re.compile(r"(?<![\w./-])[A-Za-z0-9][A-Za-z0-9+/]{39,}(?![\w.-])")
_ONE_CASE = re.compile(r"(?<![\w/])(?:[a-z_]+_)?(?![0-9a-f]+(?![a-z0-9]))(?=[a-z]*\d[a-z]+\d+[a-z]+\d)[a-z0-9]{32,}")
# The ids of calls and sessions are random too, and pages are found by them.
_ID = re.compile(r"(?:msg|toolu|srvtoolu|call|ses|prt|resp|req|chatcmpl|gen|sha\d+)[_-]")
_ID_KEYS = ('step_id: "', 'session: "', "session: ")

_PASSWORD = (
    r"pass(?:wor[dt]|wd|phrase|code)|(?:(?<![a-z])|(?<=store)|(?<=key)|(?<=ssh)|(?<=db))(?:pass|pwd?|psk)(?![a-z])"
    r"|secret(?!s)|kennwort|contraseña|senha|(?<=mot.de.)passe|wachtwoord|hasło|şifre|lösenord|salasana|mật.khẩu"
    r"|парол[ья]|密[码碼]|口令|パスワード|비밀번호"
)
_KINDS_OF_KEY = ("api", "access", "private", "account", "auth", "signing", "encryption", "license", "master", "app")
_KEY = (
    r"token(?!s|iz)|credential|cookie|(?<![a-z])pat(?![a-z])|密[钥鑰]|秘钥|金鑰|令牌|凭[证据]|憑證|トークン|토큰|токен"
    rf"|(?:{'|'.join(f'(?<={kind})|(?<={kind}[ _-])' for kind in _KINDS_OF_KEY)})key"
)
_MAYBE_KEY = r"key|auth(?!or)|bearer|salt|(?<![a-z])sig(?:nature)?(?![a-z])|schlüssel|clave|chave|clé|ключ"
_NAME = rf"(?P<name>(?P<password>{_PASSWORD})|(?P<key>{_KEY})|{_MAYBE_KEY})"
# How those names start. Looking for these first is many times faster than trying the patterns everywhere.
_STARTS = "pass pw psk secret token cred cookie pat key auth bearer sal sig kennw senha wachtw clave chave"
_OTHER_STARTS = "contraseñ hasł şif löse mật парол 密 口令 パス 비밀 秘 金鑰 令牌 凭 憑 トー 토큰 токен schlü clé ключ"
_BARE = r"[^\s\"'`,;&<>()\[\]{}\\|\u3000-\u9fff\uac00-\ud7a3\uff00-\uffef]"
_ASSIGNED = re.compile(
    rf"""{_NAME}(?P<suffix>(?:[_.-][a-z0-9]{{1,20}}|(?-i:[A-Z][a-z]{{1,20}})|\d){{0,3}})
    (?P<sign>\\?["'`*\]]{{0,3}}[ \t]{{0,8}}(?::=|=>|=(?!=)|[:：]\**)[ \t]{{0,8}}|["'],\ ?(?=["'])|>(?=[^<]+</)
      |\ +\|\ +|\ )
    (?:(?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))[^\n]){{4,200}})(?=(?P=quote))
      |\\?["'`]?(?P<bare>{_BARE}{{3,}}+(?:[&(),]{_BARE}++(?<!=)(?=[\s"'`]|$))?))""",
    re.IGNORECASE | re.VERBOSE,
)
_SPOKEN = re.compile(
    rf"""{_NAME}(?:(?:\ [\w.':-]{{1,30}}){{0,5}}?\ (?P<verb>is|was|to|ist|lautet|est?|[éè—-]|это|jest|är):?\ |:?\ |
    \ ?(?:[是为為用は는은:：=]|改成|设为){{0,2}}\ ?(?<![A-Za-z_.-]))(?P<quote>["'`“「]?)(?P<bare>{_BARE}{{6,}})""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE = r"""((?<=')[^'\n]+|(?<=")[^"\n]+|[^\s"'`-][^\s"'`]*)"""
# Each has a word without which it cannot match, the text that announces a secret, and the secret.
_ANNOUNCED = [
    (word, re.compile(pattern, re.IGNORECASE))
    for words, pattern in (
        ("://", r"(://[^\s:/@]{0,100}:)(?!\d{2,5}[/?#\])])([^\s\"'`]{1,200})(?=@[\w\[])"),
        ("://", r"(https?://)([\w-]{20,200})(?=@\w)"),
        ("@tcp(", r"(\w:)([^\s:]{3,100})(?=@tcp\()"),
        ("hook", r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|office\.com/webhookb2/)([\w/@+-]{16,})"),
        ("authorization", r"(authorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:bearer|basic|token) )([\w.~+/=-]{6,})"),
        ("-u --auth",
         r"((?:\s-u ?|--(?:proxy-)?user[ =]|--auth[ =])[\"']?(?!\d+:)[\w.@-]{1,100}[:%])([^\s\"'`/]{3,})"),
        ("mysql mariadb 7z unrar",
         rf"(\b(?:mysql\w{{0,5}}|mariadb|7z|unrar)\b[^\n|;]{{0,200}}? (?-i:-p)[\"']?){_VALUE}"),
        ("sshpass login mongo",
         rf"(\b(?:sshpass|\w+ login|mongo(?:sh|dump)?)\b[^\n|;]{{0,200}}?(?<= )-p ?[\"']?){_VALUE}"),
        ("sqlcmd zip bcp mosquitto",
         rf"(\b(?:sqlcmd|(?:un)?zip|bcp|mosquitto_\w+) [^\n|;]{{0,200}}?(?-i:-P) ?[\"']?){_VALUE}"),
        ("redis-cli", rf"(\bredis-cli\b[^\n|;]{{0,200}}? (?:-a|auth) [\"']?){_VALUE}"),
        ("ldap", rf"(\bldap\w+ [^\n|;]{{0,200}}?(?-i:-w) [\"']?){_VALUE}"),
        ("htpasswd", rf"(\bhtpasswd -\w*b\w* \S+ \S+ [\"']?){_VALUE}"),
        ("secret", rf"(\bsecret set \S+ (?:-b|--body)[ =][\"']?){_VALUE}"),
        ("identified", r"(\bidentified (?:with \w+ )?by ')([^'\n]+)"),
        ("sudo stdin chpasswd",
         rf"(\becho (?:-n )?[\"']?){_VALUE}(?=[\"']? ?\| ?(?:sudo -S|chpasswd|.{{0,80}}-stdin))"),
        ("value=", r"(=\"\w*(?:password|secret|api_?key)\"\s*value=\")([^\"\n]+)"),
        ("value:", rf"(name: \w*(?:password|secret|token|api_key)\w*\s+value: [\"']?){_VALUE}"),
    )
    for word in words.split()
]  # fmt: skip
_PLACEHOLDER = re.compile(
    r"redacted|^\\?[$%*<{…~\[-]|^\.{0,2}/\w+[/.]|^\w+://|^(?:process\.env|os\.|env\.|self\.|your[_-]|x{4}|\.\.\.)"
    r"|^(?:str(?:ing)?|none|null|nil|true|false|undefined|required|optional|bool(?:ean)?|number|bytes)\W*$"
    r"|\.[a-z]{1,4}(?::\d+)?$",
    re.IGNORECASE,
)
_DESCRIBES = re.compile(r"(?i)file|path|dir|name|ur[li]|len|count|size|type|field|env|id$|ttl|limit|usage|rate|header")
_LINE_END = re.compile(r"[ \t\r]*(?:\n|$)")
_ASCII_STARTS, _ALL_STARTS = _STARTS.split(), f"{_STARTS} {_OTHER_STARTS}".split()
_MIN_REPEATED_CHARS = 8
_SHORTEST_KEY_CHARS = 16
_REACH_CHARS = 120
"""How far before its word a pattern can begin."""

_Span = tuple[int, int]


def redact(text: str, found: set[str] | None = None) -> str:
    """The secrets are added to `found`."""

    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(MASK, text)
    pieces, position = [], 0
    for start, end in sorted((*_by_shape(text), *_by_name(text))):
        if start >= position:
            pieces += [text[position:start], MASK]
        if found is not None:
            found.add(text[start:end])
        position = max(position, end)
    return "".join(pieces) + text[position:]


def without(text: str, secrets: Iterable[str]) -> str:
    """For where a secret comes up again without its name. A plain word is left, or it would go everywhere."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_REPEATED_CHARS and _has_digits(secret):
            text = text.replace(secret, MASK).replace(secret.lower(), MASK)
    return text


def _by_shape(text: str) -> Iterator[_Span]:
    for word in {word for word in text.split() if len(word) >= _SHORTEST_KEY_CHARS}:
        for key in _keys_in(word):
            for start in _places(text, key):
                if not text.endswith(_ID_KEYS, 0, start):
                    yield start, start + len(key)


@lru_cache(maxsize=4_096)
def _keys_in(word: str) -> list[str]:
    keys = _VENDORS.findall(word) + [run for run in _ONE_CASE.findall(word) if not _ID.match(run)]
    runs = (*_RUN.findall(word), *_BASE64.findall(word))
    return keys + [run for run in runs if _is_generated(run) and not any(key in run for key in keys)]


def _places(text: str, word: str) -> Iterator[int]:
    place = -1
    while (place := text.find(word, place + 1)) >= 0:
        yield place


def _is_generated(run: str) -> bool:
    """Letters of both cases and digits, in stretches too short to be words."""
    if run.islower() or _ID.match(run) or not _has_digits(run):
        return False
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{5,}|[0-9a-f]{6,}|[_-]", run)))
    return len(re.findall("[a-z0-9][A-Z]", run)) >= 3 and _changes(run) >= 12 and in_words < 0.62 * len(run)


def _by_name(text: str) -> Iterator[_Span]:
    # One letter's lower case is longer than itself, which would move every later place.
    lowered = text.replace("İ", "I").lower()
    for word, pattern in [pair for pair in _ANNOUNCED if pair[0] in lowered]:
        searched = 0
        for place in _places(lowered, word):
            if place >= searched:
                searched = lowered.find("\n", place) % (len(text) + 1)
                for one in pattern.finditer(text, max(place - _REACH_CHARS, 0), searched):
                    yield from [one.span(2)] * (not one[2].startswith(("$", "\\$", "<")))
    for word in [word for word in (_ASCII_STARTS if text.isascii() else _ALL_STARTS) if word in lowered]:
        for place in _places(lowered, word):
            for pattern, secret_in in ((_ASSIGNED, _assigned), (_SPOKEN, _spoken)):
                if (named := pattern.match(text, place)) and (secret := secret_in(named)):
                    start = max(named.start("bare"), named.start("quoted") if pattern is _ASSIGNED else -1)
                    yield from [(start, start + len(secret))] * (not _PLACEHOLDER.search(secret))


def _assigned(one: re.Match[str]) -> str:
    """`token: the next word` is prose and `token = lexer.next` is code, but `PASSWORD=swordfish` is neither."""
    sign, value = one["sign"], one["quoted"] or re.split(r"[&,](?=\w+=)|\(", one["bare"])[0].rstrip(".:")
    before = re.split(r"[^\w.-]", one.string[max(one.start() - 60, 0) : one.start()])[-1]
    whole = before + one["name"] + one["suffix"]
    if _DESCRIBES.search(one["suffix"]) or whole == "PWD" or (whole == "PASS" and sign != "=") or value[:1].isspace():
        return value if whole == "PWD" and _is_random(value) and "/" not in value else ""
    is_option = whole.startswith("-")
    if sign == " " and not (is_option or "_" in whole or (whole == "PASSWORD" and one["quoted"])):
        return ""
    if "," in sign or "|" in sign or (sign == " " and not is_option and not one["quoted"]):
        return value if _is_random(value) else ""
    is_literal = bool(one["quoted"]) or sign in ("=", ">") or is_option or whole.isupper()
    if one["password"] and (is_literal or _LINE_END.match(one.string, one.end())) and whole != "pass":
        return value if len(value) > 3 else ""
    if one["password"] or one["key"]:
        is_set = is_literal and " " not in value and len(value) >= (8 if whole.isupper() else 16)
        return value if is_set or _is_random(value) or (is_literal and _has_digits(value) and len(value) >= 8) else ""
    return value if _is_random(value) and len(value) >= 12 else ""


def _spoken(one: re.Match[str]) -> str:
    value = one["bare"].rstrip(".!?:*")
    is_marked = one["name"][0] > "\u3000" or (one["verb"] in ("is", "ist", "es", "est") and one["quote"])
    if one["name"].lower() == "pass":
        return ""
    if one["password"] and (is_marked or (re.search(r"\d|\w[!@#$%^*]", value) and re.search(r"[^\W\d]", value))):
        return value
    return value if _is_random(value) and len(value) >= 12 and not re.fullmatch("[0-9a-f]{40}", value) else ""


def _has_digits(value: str) -> bool:
    return bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))


def _changes(value: str) -> int:
    """How often it goes from one kind of character to another."""
    return sum(1 for _ in groupby((char.isdigit(), char.isupper()) for char in value if char.isalnum())) - 1


def _is_random(value: str) -> bool:
    if len(value) < 8 or " " in value:
        return False
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{4,}|[A-Z]{5,}", value)))
    is_mixed = _has_digits(value) or (len(value) >= 20 and _changes(value) * 3 > len(value))
    return is_mixed and _changes(value) >= 3 and in_words < 0.7 * len(value)
