import socket

import pytest

from support.service import Service
from support.service_games import NO_REFITS

TOKENS = {right: f"secret-for-{right}-0123456789" for right in ("write", "read", "admin")}
VARIABLES = {f"PLAYSTYLE_HTTP_{right.upper()}_TOKEN": token for right, token in TOKENS.items()}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("access") / "data", env=NO_REFITS | VARIABLES) as running:
        yield running


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("method", "path", "needed"),
    [
        ("POST", "/v1/events", "write"),
        ("GET", "/v1/users/u1", "read"),
        ("POST", "/v1/users/u1/choice", "read"),
        ("GET", "/v1/strategies", "read"),
        ("GET", "/v1/families", "read"),
        ("GET", "/v1/insights/activity", "read"),
        ("GET", "/metrics", "read"),
        ("DELETE", "/v1/users/u1", "admin"),
        ("DELETE", "/v1/users/u1/choice", "admin"),
    ],
)
def test_each_route_takes_its_own_token_or_the_admins(service, method, path, needed):
    def status(headers):
        return service.http.request(method, path, json={"offered": ["a"]}, headers=headers).status_code

    for right, token in TOKENS.items():
        assert status(bearer(token)) == (200 if right in (needed, "admin") else 403)
    for headers in ({}, bearer(TOKENS[needed][:-1]), {"Authorization": f"Basic {TOKENS[needed]}"}):
        assert status(headers) == 401


def test_only_what_holds_no_data_is_open(service):
    paths = service.http.get("/openapi.json").json()["paths"]
    requests = [(method, path) for path, operations in paths.items() for method in operations]
    open_paths = {path for method, path in requests if service.http.request(method, path).status_code != 401}
    assert open_paths == {"/", "/healthz", "/readyz"}
    assert service.http.get("/static/%2e%2e/metrics").status_code == 404


def test_with_a_token_any_host_name_will_do(service):
    headers = bearer(TOKENS["read"]) | {"Host": "playstyle.studio.example"}
    assert service.http.get("/v1/users/u1", headers=headers).status_code == 200


def test_secrets_reach_no_log_metric_or_answer(service):
    refusal = service.http.get(f"/v1/{TOKENS['admin']}", headers=bearer(TOKENS["write"]))
    metrics = service.http.get("/metrics", headers=bearer(TOKENS["read"])).raise_for_status()
    assert "secret-for" not in service.log + metrics.text + refusal.text


@pytest.mark.parametrize(
    ("env", "trusted", "strangers"),
    [
        (VARIABLES, bearer(TOKENS["read"]), [{}, bearer("not-a-token-of-ours")]),
        ({}, {}, [{"Host": "other.example"}, {"Origin": "http://other.example"}]),
    ],
    ids=["tokens", "no tokens"],
)
def test_a_failing_health_check_tells_strangers_no_cause(start_service, env, trusted, strangers):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        broker = f"127.0.0.1:{closed.getsockname()[1]}"
        hasty = {"PLAYSTYLE_KAFKA_TIMEOUT_SECONDS": 1}
        service = start_service("--kafka", broker, env=env | hasty, ready=False)
        service.wait_for(lambda: broker in service.http.get("/healthz", headers=trusted).text)
        for path in ("/healthz", "/readyz"):
            assert broker in service.http.get(path, headers=trusted).json()["error"]
            for headers in strangers:
                answer = service.http.get(path, headers=headers)
                assert answer.status_code == 503 and broker not in answer.text
    (logged,) = (line for line in service.log.splitlines() if "A health check failed" in line)
    assert broker in logged
