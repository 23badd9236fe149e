"""Who may make which request.

Without tokens the service listens on loopback only, and the danger is a web page in a local browser:
the Origin check stops another site's requests, and the Host check stops DNS rebinding. With tokens
neither is needed, since a browser never adds a bearer token by itself.
"""

import hmac
import ipaddress
from typing import Literal

from .bodies import ApiError
from .settings import HttpSettings

Right = Literal["write", "read", "admin"]

HEALTH_CHECKS = ("/healthz", "/readyz")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def right_needed(method: str, path: str) -> Right | None:
    """None for what holds no data: health checks, the schema, and the page's own files."""
    if method in ("GET", "HEAD"):
        public = path in (*HEALTH_CHECKS, "/", "/openapi.json") or path.startswith("/static/")
        return None if public else "read"
    if method == "POST" and path == "/v1/events":
        return "write"
    if method == "POST" and path.startswith("/v1/users/"):
        return "read"  # A prediction changes nothing.
    return "admin"


class Access:
    def __init__(self, settings: HttpSettings) -> None:
        self._tokens = {right: token.encode() for right, token in settings.tokens().items()}
        self._hosts = {"localhost", "127.0.0.1", *(host.lower() for host in settings.allowed_hosts)}

    def check(self, method: str, path: str, headers: dict[bytes, bytes]) -> None:
        """Raises ApiError unless the request may go on."""
        if not self._tokens:
            if path not in HEALTH_CHECKS:
                self._check_site(headers)
        elif right := right_needed(method, path):
            self._check_token(right, headers)

    def trusts(self, headers: dict[bytes, bytes]) -> bool:
        """Whether the caller holds any token or, if none is set, may use every route."""
        if self._tokens:
            return self._right_held(headers) is not None
        try:
            self._check_site(headers)
        except ApiError:
            return False
        return True

    def _check_site(self, headers: dict[bytes, bytes]) -> None:
        authority = headers.get(b"host", b"").decode("latin-1").lower()
        host = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
        if host not in self._hosts and not is_loopback(host):
            raise ApiError(403, "Address this service as localhost, or add the name to http.allowed_hosts.")
        origin = headers.get(b"origin")
        if origin is not None and origin.decode("latin-1").lower().partition("://")[2] != authority:
            raise ApiError(403, "Requests from pages of another origin are refused.")

    def _check_token(self, right: Right, headers: dict[bytes, bytes]) -> None:
        if (held := self._right_held(headers)) is None:
            raise ApiError(401, f"This needs the {right} token, sent as `Authorization: Bearer TOKEN`.")
        if held not in (right, "admin"):
            raise ApiError(403, f"This needs the {right} token, and that is the {held} token.")

    def _right_held(self, headers: dict[bytes, bytes]) -> str | None:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        held = [kind for kind, token in self._tokens.items() if hmac.compare_digest(given.strip(), token)]
        return held[0] if held and scheme.lower() == b"bearer" else None
