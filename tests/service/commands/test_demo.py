import socket

import pytest

from playstyle.service.commands.demo import _is_free
from playstyle.service.settings import load


@pytest.mark.parametrize(("host", "family"), [("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)])
def test_the_demo_tells_a_busy_port_from_a_free_one(host, family):
    try:
        server = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"nothing can listen on {host} here")
    with server:
        settings = load(None, {}, {"http.host": host, "http.port": server.getsockname()[1]})
        assert not _is_free(settings)
    assert _is_free(settings)
