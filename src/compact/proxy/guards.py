"""Which requests are not forwarded at all."""

from aiohttp import web
from yarl import URL

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def error_response(status: int, message: str) -> web.Response:
    """In a shape that both Anthropic's and OpenAI's clients show to the user."""
    kind = "api_error" if status >= 500 else "invalid_request_error"
    return web.json_response(
        {"type": "error", "error": {"type": kind, "message": f"compact: {message}"}}, status=status
    )


def refusal(request: web.BaseRequest) -> web.Response | None:
    if _is_from_web_page(request):
        return error_response(403, "requests from web pages are refused.")
    if not _is_addressed_to_loopback(request):
        # A page can have its own host name resolve to 127.0.0.1, and then needs no Origin.
        return error_response(403, "address the proxy as 127.0.0.1 or localhost.")
    if request.method == "CONNECT" or not request.raw_path.startswith("/") or ".." in request.path.split("/"):
        return error_response(400, "only paths under the configured upstream are forwarded.")
    if request.headers.get("Upgrade", "").lower() == "websocket":
        # On this status Codex falls back at once to plain requests, which hold the whole conversation.
        return error_response(426, "WebSockets are not forwarded. Use HTTP.")
    return None


def _is_from_web_page(request: web.BaseRequest) -> bool:
    # Not Sec-Fetch-Mode, which Node's fetch sends too.
    return "Origin" in request.headers or "Sec-Fetch-Site" in request.headers


def _is_addressed_to_loopback(request: web.BaseRequest) -> bool:
    try:
        return URL(f"http://{request.headers.get('Host', 'localhost')}").host in _LOOPBACK_NAMES
    except ValueError:
        return False
