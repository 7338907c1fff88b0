"""Images, each as a URL: a `data:` URL wherever the transcript holds the bytes."""

import re
from collections.abc import Iterator, Sequence

from compact.history.cuts import Cut
from compact.history.refs import pictures_of, text_stub
from compact.history.steps import Message, Step

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")


def url_of(part: object) -> str:
    """Of a part of a message in any assistant's or provider's form. Empty if it is no image, or only names one."""
    match part:
        case (
            {"source": {"media_type": str(kind), "data": str(data)}}
            | {"inlineData": {"mimeType": str(kind), "data": str(data)}}
            | {"mimeType": str(kind), "data": str(data)}
        ):
            return f"data:{kind};base64,{data}" if kind.startswith("image/") else ""
        case {"image_url": {"url": str(url)} | str(url)} | {"type": "image", "source": {"url": str(url)}}:
            return url
    return ""


def kind_and_data(url: str) -> tuple[str, str] | None:
    """The media type and the bytes in base64, if the URL holds them."""
    return (found[1], url[found.end() :]) if (found := _DATA_URL.match(url)) else None


def anthropic_part(url: str) -> dict[str, object]:
    if held := kind_and_data(url):
        return {"type": "image", "source": {"type": "base64", "media_type": held[0], "data": held[1]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def kept_pictures(cut: Cut, opening: Sequence[Message], steps: Sequence[Step]) -> list[str]:
    """The images that follow the blocks of this cut."""

    def candidates() -> Iterator[str]:
        yield from (url for step in reversed(steps) for url in pictures_of(step.after))
        yield from pictures_of(opening)

    found = (next((url for url in candidates() if text_stub("", url).ref == ref), "") for ref in cut.pictures)
    return list(filter(None, found))
