"""Compressed bodies. They are forwarded as they are, and inflated only to be read."""

import sys
import zlib

from multidict import CIMultiDict

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 256 * 2**20

_READABLE = ("identity", "gzip", "deflate", "zstd")


def inflate(data: bytes, content_encoding: str) -> bytes:
    """As much as has arrived. Raises `ValueError` for an unknown coding, damaged data, or a body past the limit."""
    coding = content_encoding.strip().lower() or "identity"
    if coding not in _READABLE:
        raise ValueError("unknown content encoding")
    if coding == "identity":
        return data
    inflater = zstd.ZstdDecompressor() if coding == "zstd" else zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        plain = inflater.decompress(data, MAX_BODY_BYTES)
    except (zlib.error, zstd.ZstdError) as error:
        raise ValueError("damaged compressed body") from error
    if len(plain) == MAX_BODY_BYTES:
        raise ValueError("compressed body too large")
    return plain


def accept_only_readable(headers: CIMultiDict[str]) -> None:
    """Usage and errors could not be read from an answer in Brotli."""
    offered = [coding.strip() for coding in headers.get("Accept-Encoding", "identity").split(",")]
    readable = [coding for coding in offered if coding.partition(";")[0].lower() in _READABLE]
    if readable != offered:
        headers["Accept-Encoding"] = ", ".join(readable) or "identity"
