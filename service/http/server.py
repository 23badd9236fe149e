"""Listening, and the order in which a service starts and stops."""

import gc
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable

import uvicorn

from ..runtime import Runtime
from ..settings import Settings, SettingsError
from .access import is_loopback
from .app import create_app
from .settings import HttpSettings

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10  # For requests in hand, after a signal.


def serve(settings: Settings, on_ready: Callable[[Runtime, str], object] | None = None) -> None:
    """Run until SIGINT or SIGTERM. `on_ready` gets the runtime and its address, on a thread of its own."""
    with listen(settings.http) as listener, Runtime(settings) as runtime:
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(runtime),
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,  # Paths hold user ids.
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=75,  # Longer than load balancers keep an idle connection.
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )

        def stop(*_: object) -> None:
            server.should_exit = True

        def announce() -> None:
            if runtime.started.exception():
                stop()
            elif runtime.wait_until_ready():
                gc.freeze()  # A full collection of what the imports made would stall requests for 100 ms.
                log.info("Ready")
                if on_ready:
                    on_ready(runtime, url)

        # uvicorn raises the signal again once it has drained, and the default action would skip our commit.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        # The event loop waits this long for the interpreter's lock, several times a request.
        sys.setswitchinterval(0.0001)
        log.info("Listening on %s", url)
        threading.Thread(target=announce, name="announce", daemon=True).start()
        server.run([listener])
        log.info("Stopping")
    if runtime.started.done():
        runtime.started.result()  # Raises what stopped it from starting.


def listen(settings: HttpSettings) -> socket.socket:
    if not is_loopback(settings.host) and not settings.tokens():
        raise SettingsError(
            f"Listening on {settings.host or 'every address'} needs tokens. Set PLAYSTYLE_HTTP_WRITE_TOKEN, "
            "PLAYSTYLE_HTTP_READ_TOKEN and PLAYSTYLE_HTTP_ADMIN_TOKEN; `openssl rand -hex 24` makes one."
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise SettingsError(
            f"Cannot listen on {settings.host}, port {settings.port}: {cause}. See --host and --port."
        ) from None
