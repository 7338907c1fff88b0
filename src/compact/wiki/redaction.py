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
_ID_KEYS = ('step_id: "', 'session: "', "session: ", 'branch: "', "branch `")

_WHOSE = ("store", "key", "ssh", "db", "root", "admin", "user", "bind", "require")
_PASSWORD = (
    rf"(?:(?<![a-z])|{'|'.join(f'(?<={owner})' for owner in _WHOSE)})(?:pass|pwd?|psk|mdp)(?![a-z])"
    r"|pass(?:w?or[dt]|wd|phrase|code)|secret(?!s)|kennwort|contrase[ñn]a|senha|(?<=mot.de.)passe|wachtwoord|hasło"
    r"|şifre|lösenord|salasana|mật.khẩu|heslo|jelszó|parola|(?<=kata.)sandi|adgangskode"
    r"|парол[ья]|密[码碼]|口令|パスワード|비밀번호|المرور|पासवर्ड|รหัสผ่าน"
)
_KINDS_OF_KEY = ("api", "access", "private", "account", "auth", "signing", "encryption", "license", "master", "app")
_KEY = (
    r"token(?!s|iz)|credential|cookie|(?<![a-z])pat(?![a-z])|密[钥鑰]|秘钥|金鑰|令牌|凭[证据]|憑證|トークン|토큰|токен"
    rf"|(?:{'|'.join(f'(?<={kind})|(?<={kind}[ _-])' for kind in _KINDS_OF_KEY)})key"
)
_MAYBE_KEY = r"key|auth(?!or)|bearer|salt|(?<![a-z])sig(?:nature)?(?![a-z])|schlüssel|clave|chave|clé|ключ"
_NAME = rf"(?P<name>(?P<password>{_PASSWORD})|(?P<key>{_KEY})|{_MAYBE_KEY})"
# How those names start. Looking for these first is many times faster than trying the patterns everywhere.
_STARTS = (
    "pass pw psk mdp secret token cred cookie pat key auth bearer sal sig "
    "kennw contrase senha wachtw clave chave heslo parola sandi adgangs "
    "hasł şif löse mật jelsz парол 密 口令 パス 비밀 المرور पासव รหัส 秘 金鑰 令牌 凭 憑 トー 토큰 токен schlü clé ключ"
)
_BARE = r"[^\s\"'`,;&<>()\[\]{}\\|\u3000-\u9fff\uac00-\ud7a3\uff00-\uffef]"
_ASSIGNED = re.compile(
    rf"""{_NAME}(?P<suffix>(?:[_.-][a-z0-9]{{1,20}}|(?-i:[A-Z][a-z]{{1,20}})|\d){{0,5}})
    (?P<sign>\\?["'`*\]]{{0,3}}[ \t]{{0,8}}(?::=|=>|=(?!=)|[:：]\**)[ \t]{{0,8}}|["'],\ ?(?=["'])|>(?=[^<]+</)
      |\ +\|\ +|\ )
    (?:(?P<quote>\\?["'`])(?P<quoted>(?:(?!(?P=quote))[^\n]){{4,200}})(?=(?P=quote))
      |\\?["'`]?(?P<bare>{_BARE}{{3,1000}}+(?:[&(),]{_BARE}{{1,200}}+(?<!=)(?=[\s"'`]|$))?))""",
    re.IGNORECASE | re.VERBOSE,
)
_SPOKEN = re.compile(
    rf"""{_NAME}(?:(?:\ [\w.':-]{{1,30}}){{0,5}}?\ (?P<verb>is|was|to|ist|lautet|est?|[éè—-]|это|jest|är):?\ |:?\ |
    \ ?(?:[是为為用は는은:：=]|改成|设为){{0,2}}\ ?(?<![A-Za-z_.-]))(?P<quote>["'`“「]?)(?P<bare>{_BARE}{{6,1000}})""",
    re.IGNORECASE | re.VERBOSE,
)
_CALLED = re.compile(_NAME, re.IGNORECASE)
_VARIABLE = re.compile(rf"([A-Z0-9_]{{0,100}}+)=[\"'{{]?(?=\w)({_BARE}{{8,1000}})")
_SECRET_WORD = re.compile(r"PASS|PW|SECRET|TOKEN(?!IZ)|KEY|AUTH(?!OR)|CRED(?!IT)")
_NEAR = re.compile(r"(?<![\w.@#$%^&*!+-])[A-Za-z0-9][\w@#$%^&*!+-]{7,}+(?![/(]|\.\w)", re.ASCII)
# A hash, a date, or words with a few digits and capitals between them.
_NOT_A_SECRET = re.compile(r"[0-9a-f]+|\d{4}-\d\d.*|(?=.*.[A-Z_-])(?:[A-Z]*+[a-z]{3,}+\d{0,3}+[_-]?){2,}")
_SENTENCE_BREAK = re.compile(r"[.!?] |[。！？]|(?<![:：])\n")
_VALUE = r"""((?<=')[^'\n]+|(?<=")[^"\n]+|[^\s"'`-][^\s"'`]*)"""
# Each has a word without which it cannot match, the text that announces a secret, and the secret.
_ANNOUNCED = [
    (word, re.compile(pattern, re.IGNORECASE))
    for words, pattern in (
        ("://", r"(://[^\s:/@]{0,100}:)(?!\d{2,5}[/?#\])])([^\s\"'`]{1,200})(?=@[\w\[])"),
        ("://", r"(https?://)([\w-]{20,200}|(?=[a-z]*\d)\w{12,})(?=@\w)"),
        ("key=", r"([?&]key=)((?=[a-z]*\d)[\w-]{8,})"),
        ("sqlplus oracle:", r"((?:sqlplus (?:-\w+ )*|oracle:\w+:)\w+/)([^\s\"']+)(?=@\w)"),
        ("@tcp(", r"(\w:)([^\s:]{3,100})(?=@tcp\()"),
        ("hook", r"(hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/|office\.com/webhookb2/)([\w/@+-]{16,})"),
        ("authorization", r"(authorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:bearer|basic|token) )([\w.~+/=-]{6,})"),
        ("authorization", r"(authorization: (?:\w+ )?)((?=[a-z]*\d)[\w.~+/=-]{8,}+)(?! \w+=)"),
        ("-u --auth curl",
         r"((?:\s-u ?|curl -[a-z]+u |--(?:proxy-)?user[ =]|--auth[ =])[\"']?(?!\d+:)[\w.@-]{1,100}[:%])"
         r"([^\s\"'`/]{3,})"),
        # After a user's name, -p is the password in any program, unless it is a port or MySQL's prompt for one.
        ("-u", rf"(\s(?:-u|--user(?:name)?)[ =]\S+ -p [\"']?)(?=[^\s/]{{8}})(?![\d.:]+\b|[a-z_]*_[a-z_]+\b){_VALUE}"),
        ("securestring", rf"(\bConvertTo-SecureString (?:-String )?[\"']?){_VALUE}"),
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
        ("identified", r"(\bidentified (?:with \w+ )?by ['\"])([^'\"\n]+)"),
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
_DESCRIBES = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:file\w*|path|dir|name|ur[li]|len(?:gth)?|count|size|type|field|env|var|id|ttl|limit|usage|rate|header)s?$"
)
"""By its last word, the name is of something about the secret."""
_LINE_END = re.compile(r"[ \t\r]*(?:\n|$)")
_WORDS = sorted({*_STARTS.split(), *(word for word, _ in _ANNOUNCED)})
# Grouped by their first letter, so that one quick pass finds them all, also where they overlap.
_WORD_START = re.compile(
    "|".join(
        f"{re.escape(letter)}(?={'|'.join(re.escape(word[1:]) for word in words)})"
        for letter, words in groupby(_WORDS, lambda word: word[0])
    )
)
_ANNOUNCING = tuple(word for word, _ in _ANNOUNCED)
_MIN_REPEATED_CHARS = 8
_NEAR_CHARS = 40
_JUDGED_CHARS = 200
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
    searched = [0] * len(_ANNOUNCED)
    for place in (found.start() for found in _WORD_START.finditer(lowered)):
        yield from (span for span in _named_at(text, place) if not _PLACEHOLDER.search(text[slice(*span)]))
        for number, (word, pattern) in enumerate(_ANNOUNCED if lowered.startswith(_ANNOUNCING, place) else ()):
            if lowered.startswith(word, place) and place >= searched[number]:
                searched[number] = lowered.find("\n", place) % (len(text) + 1)
                for one in pattern.finditer(text, max(place - _REACH_CHARS, 0), searched[number]):
                    yield from [one.span(2)] * (not one[2].startswith(("$", "\\$", "<")))


def _named_at(text: str, place: int) -> Iterator[_Span]:
    """The secrets that a name which starts there announces."""
    if text[place].isupper() and (variable := _VARIABLE.match(text, place)):
        is_secret = _SECRET_WORD.match(variable[1]) and not _DESCRIBES.search(variable[1])
        yield from [variable.span(2)] * bool(is_secret and _has_digits(variable[2]) and "/" not in variable[2])
    if not (called := _CALLED.match(text, place)):
        return
    for pattern, secret_in in ((_ASSIGNED, _assigned), (_SPOKEN, _spoken)):
        if (named := pattern.match(text, place)) and (secret := secret_in(named)):
            start = max(named.start("bare"), named.start("quoted") if pattern is _ASSIGNED else -1)
            yield start, start + len(secret)
            return
    is_verb = called[0].lower() == "pass" and not text[place - 1 : place].isalpha()
    if (called["password"] and not is_verb) or called[0].lower() == "credential":
        yield from _beside(text, *called.span())


def _beside(text: str, start: int, end: int) -> Iterator[_Span]:
    """In whatever grammar or code, a string that looks made up and stands near the word for a password is one."""
    for near in _NEAR.finditer(text, max(start - 2 * _NEAR_CHARS, 0), end + 4 * _NEAR_CHARS):
        between = text[end : near.start()] if near.start() >= end else text[near.end() : start]
        value = near[0].rstrip("*")
        is_apart = near.start() >= end or near.end() <= start
        if not is_apart or len(between) > _NEAR_CHARS or _SENTENCE_BREAK.search(between):
            continue
        is_name = _ID.match(value) or _NOT_A_SECRET.fullmatch(value) or text.endswith(_ID_KEYS, 0, near.start())
        is_mixed = _is_random(value) and _has_digits(value) and not (value.islower() or value.isupper())
        if not is_name and (is_mixed or (_is_made_up(value) and len(between) <= _NEAR_CHARS / 2)):
            yield near.start(), near.start() + len(value)


def _assigned(one: re.Match[str]) -> str:
    """`token: the next word` is prose and `token = lexer.next` is code, but `PASSWORD=swordfish` is neither."""
    sign, value = one["sign"], one["quoted"] or re.split(r"[&,](?=\w+=)|\(", one["bare"])[0].rstrip(".:")
    before = re.split(r"[^\w.-]", one.string[max(one.start() - 60, 0) : one.start()])[-1]
    whole = before + one["name"] + one["suffix"]
    if _DESCRIBES.search(one["suffix"]) or whole == "PWD" or (whole == "PASS" and sign != "=") or value[:1].isspace():
        return value if whole == "PWD" and sign == "=" and "/" not in value and len(value) > 3 else ""
    is_option = whole.startswith("-")
    if sign == " " and not (is_option or "_" in whole or (whole == "PASSWORD" and one["quoted"])):
        return ""
    if "," in sign or "|" in sign or (sign == " " and not is_option and not one["quoted"]):
        return value if _is_random(value) or _is_made_up(value) else ""
    is_literal = bool(one["quoted"]) or sign in ("=", ">") or is_option or whole.isupper()
    if one["password"] and (is_literal or _LINE_END.match(one.string, one.end())) and whole != "pass":
        return value if len(value) > 3 else ""
    if one["password"] or one["key"]:
        is_set = is_literal and " " not in value and len(value) >= (8 if whole.isupper() else 16)
        is_chosen = _has_digits(value) and (len(value) >= 8 if is_literal else _is_made_up(value))
        return value if is_set or is_chosen or _is_random(value) else ""
    return value if _is_random(value) and len(value) >= 12 else ""


def _spoken(one: re.Match[str]) -> str:
    value = one["bare"].rstrip(".!?:*")
    is_marked = one["name"][0] > "\u3000" or (one["verb"] in ("is", "ist", "es", "est") and one["quote"])
    if one["name"].lower() == "pass":
        return ""
    if one["password"] and (is_marked or (re.search(r"\d|\w[!@#$%^*]", value) and re.search(r"[^\W\d]", value))):
        return value
    if one["key"] and (is_marked or one["verb"]) and _is_made_up(value):
        return value
    return value if _is_random(value) and len(value) >= 12 and not re.fullmatch("[0-9a-f]{40}", value) else ""


def _is_made_up(value: str) -> bool:
    """Words and digits run together, as a person makes a secret. A name in code has capitals or underscores."""
    return bool(re.fullmatch(r"[A-Z]?[a-z0-9@#$%^&*!]{10,}", value)) and _has_digits(value) and len(value) != 40


def _has_digits(value: str) -> bool:
    return bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))


def _changes(value: str) -> int:
    """How often it goes from one kind of character to another."""
    return sum(1 for _ in groupby((char.isdigit(), char.isupper()) for char in value if char.isalnum())) - 1


def _is_random(value: str) -> bool:
    if len(value) < 8 or " " in value:
        return False
    value = value[:_JUDGED_CHARS]
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{4,}|[A-Z]{5,}", value)))
    is_mixed = _has_digits(value) or (len(value) >= 20 and _changes(value) * 3 > len(value))
    return is_mixed and _changes(value) >= 3 and in_words < 0.7 * len(value)
