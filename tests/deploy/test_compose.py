"""What Compose makes of compose.yaml. test_stack.py runs its commands."""

import stat
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.deploy import DEPLOY, compose_config, compose_services, copy_deploy, read_yaml, run


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return compose_services(tmp_path_factory.mktemp("compose"))


def fields(entry, *names):
    """Of a port or volume. Compose 1 prints them as text, and later releases as tables."""
    return [str(entry.get(name)) for name in names] if isinstance(entry, dict) else entry.split(":")[:2]


def on_host(service, path):
    """The file that a container sees at `path`."""
    for source, target in (fields(volume, "source", "target") for volume in service["volumes"]):
        if Path(path).is_relative_to(target):
            return Path(source) / Path(path).relative_to(target)
    raise AssertionError(f"nothing is mounted at {path}")


def test_it_refuses_to_start_without_secrets(tmp_path):
    result = compose_config(copy_deploy(tmp_path), check=False)
    assert result.returncode != 0
    assert "run deploy/make-secrets" in result.stderr


def test_secrets_are_private_random_and_never_replaced(tmp_path):
    one, other = (copy_deploy(tmp_path / name) / ".env" for name in "ab")
    for file in (one, other):
        run(file.with_name("make-secrets"))
    first = one.read_text()
    run(one.with_name("make-secrets"))
    assert one.read_text() == first
    assert stat.S_IMODE(one.stat().st_mode) == 0o600
    secrets = {line.partition("=")[2] for text in (first, other.read_text()) for line in text.split()[2:]}
    assert [len(secret) for secret in secrets] == [48] * 8


def test_ports_are_published_on_loopback_only(services):
    assert services.keys() == {"kafka", "playstyle", "simulator", "prometheus", "grafana"}
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert sorted(fields(port, "host_ip", "published") for port in ports) == [
        ["127.0.0.1", port] for port in ("3000", "8000", "9090", "9092")
    ]


def test_the_services_find_each_other_and_their_files(services):
    prometheus, grafana = services["prometheus"], services["grafana"]
    config = on_host(prometheus, prometheus["command"][0].removeprefix("--config.file="))
    assert read_yaml(config)["scrape_configs"][0]["static_configs"] == [{"targets": ["playstyle:8000"]}]

    (source,) = read_yaml(on_host(grafana, "/etc/grafana/provisioning/datasources/prometheus.yml"))[
        "datasources"
    ]
    assert source["url"] == "http://prometheus:9090"
    assert source["jsonData"]["timeInterval"] == read_yaml(config)["global"]["scrape_interval"]
    (provider,) = read_yaml(on_host(grafana, "/etc/grafana/provisioning/dashboards/playstyle.yml"))[
        "providers"
    ]
    assert len(list(on_host(grafana, provider["options"]["path"]).glob("*.json"))) == 2
    assert on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()


def test_kafka_is_the_release_that_the_tests_run(services):
    version = ElementTree.parse(DEPLOY / "kafka/pom.xml").findtext(".//{*}dependency/{*}version")
    assert services["kafka"]["image"] == f"apache/kafka:{version}"
