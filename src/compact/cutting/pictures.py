"""A recalled image as a file, for a door that can only pass text."""

import base64
import mimetypes
from pathlib import Path

from compact.errors import CompactError
from compact.files import replace_file
from compact.history.pictures import kind_and_data
from compact.history.refs import Picture, text_stub
from compact.locations import state_dir


def image_in(recalled: str) -> tuple[str, str] | None:
    """Its media type and its bytes in base64, if what was recalled is an image and not only the address of one."""
    return kind_and_data(recalled) if isinstance(recalled, Picture) else None


def saved_image(recalled: str) -> Path | None:
    if not (image := image_in(recalled)):
        return None
    path = state_dir() / "images" / f"{text_stub('', recalled).ref}{mimetypes.guess_extension(image[0]) or ''}"
    try:
        replace_file(path, base64.b64decode(image[1]))
    except ValueError as error:
        raise CompactError("That image is damaged in its transcript.") from error
    return path
