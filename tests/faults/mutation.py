"""Damages one value or one record of a transcript at a time, so that the rest still looks real."""

import json
import sqlite3
from contextlib import closing, suppress

_NESTED = "nested-"
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 2**63, 10**30, 10**400, 1e308, -1e308, float("nan"), float("inf")),
    *("", " ", "7", "9" * 5_000, "\0", "\ud83d", "a/../../b", "x" * 300, "/" + "long/" * 1_000, "/a\0b"),
    *("\x1b]0;title\x07[/red] `{0}` %s <b>", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
    *([], [None], [[]], ["text"], [{}], [{"type": 7, "text": 7}], {}, {"type": []}, {"text": {}}),
    *(f"{_NESTED}{depth}" for depth in (200, 450, 900, 100_000)),
]


def mutate(path, random):
    """Says what it did."""
    if path.suffix == ".db":
        return _mutate_database(path, random)
    if path.suffix == ".json":
        document = json.loads(path.read_bytes())
        change = _mutate_value(document, random)
        path.write_text(_dumped(document))
        return change
    lines = path.read_bytes().splitlines(keepends=True)
    number = random.randrange(len(lines))
    if random.random() < 0.85:
        record = json.loads(lines[number])
        change = _mutate_value(record, random)
        lines[number] = _dumped(record).encode() + b"\n"
    else:
        change = _mutate_lines(lines, number, random)
    path.write_bytes(b"".join(lines))
    return f"line {number + 1}: {change}"


def _mutate_value(record, random):
    """Each key is as likely as any other, however often it occurs."""
    places = {}
    for container, key in _places(record):
        places.setdefault(key if isinstance(key, str) else "item", []).append((container, key))
    container, key = random.choice(random.choice(list(places.values())))
    if (chance := random.random()) < 0.1:
        del container[key]
        return f"without {key}"
    donor, donated = random.choice(random.choice(list(places.values())))
    container[key] = json.loads(json.dumps(donor[donated])) if chance < 0.2 else random.choice(ODD_VALUES)
    return f"{key} = {container[key]!a:.80}"


def _places(value, depth=0):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys if depth < 8 else ():
        yield value, key
        yield from _places(value[key], depth + 1)


def _dumped(value):
    text = json.dumps(value)
    for marker in ODD_VALUES[-4:]:
        depth = int(marker.removeprefix(_NESTED))
        text = text.replace(f'"{marker}"', '{"a":' * depth + "1" + "}" * depth)
    return text


def _mutate_lines(lines, number, random):
    line, change = lines[number], random.choice(["drop", "repeat", "move", "tear", "flip", "replace"])
    place = random.randrange(len(line) - 1)
    if change in ("drop", "move"):
        del lines[number]
    if change in ("repeat", "move"):
        lines.insert(random.randint(0, len(lines)), line)
    elif change == "tear":
        lines[number] = line[:place] + b"\n"
    elif change == "flip":
        lines[number] = line[:place] + random.randbytes(1) + line[place + 1 :]
    elif change == "replace":
        lines[number] = _dumped(random.choice(ODD_VALUES)).encode() + b"\n"
    return change


def _mutate_database(path, random):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        names = sorted(tables & {"session", "message", "part", "sessions", "messages", "session_model_usage"})
        table = random.choice(names)
        rows = database.execute(f"SELECT rowid, * FROM {table}")
        rowid, *values = random.choice(rows.fetchall())
        cells = dict(zip([column[0] for column in rows.description[1:]], values, strict=True))
        documents = [name for name, value in cells.items() if str(value).startswith(('{"', '[{"'))]
        if documents and random.random() < 0.6:
            column = random.choice(documents)
            document = json.loads(cells[column])
            change, value = _mutate_value(document, random), _dumped(document)
        else:
            column, value = random.choice(list(cells)), random.choice([None, -1, 2**62, 1e308, "", "text", b"\xff"])
            change = ascii(value)
        with suppress(sqlite3.Error):
            database.execute(f'UPDATE {table} SET "{column}" = ? WHERE rowid = ?', (value, rowid))
    return f"{table} {rowid} {column}: {change}"
