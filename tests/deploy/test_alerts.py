"""Each alert, from the raw metrics and through the recording rules, under `promtool test rules`."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from support.deploy import DEPLOY, ROOT, rules, run

LAST_MINUTE = 400


def level(value):
    return f"{value}+0x{LAST_MINUTE}"


def rising(each_minute):
    return f"0+{each_minute}x{LAST_MINUTE}"


def one_step(minute):
    return f"0+0x{minute - 1} {level(1)}"


def histogram(name, low, high, slow_of_10000, labels=""):
    """Observations are under `low`, but for some between it and `high`."""
    counts = {low: 10_000 - slow_of_10000, high: 10_000, "+Inf": 10_000}
    return {f'playstyle_{name}_bucket{{le="{le}",{labels}}}': rising(count) for le, count in counts.items()}


def events(**outcomes):
    return {f'playstyle_events_total{{outcome="{name}"}}': rising(count) for name, count in outcomes.items()}


def requests(route, status, count):
    name = "playstyle_http_request_duration_seconds_count"
    return {f'{name}{{route="{route}",status="{status}"}}': rising(count)}


def latency(route, slow_of_10000):
    return histogram("http_request_duration_seconds", "0.25", "1.0", slow_of_10000, f'route="{route}"')


def process(role, transport="kafka"):
    return {f'playstyle_build_info{{instance="{role}",role="{role}",transport="{transport}"}}': level(1)}


def gauges(instance="a", **values):
    return {f'playstyle_{name}{{instance="{instance}"}}': level(value) for name, value in values.items()}


def counters(**values):
    return {f"playstyle_{name}": value for name, value in values.items()}


class Case(NamedTuple):
    minute: int  # The first at which it fires. A rate needs one minute more than the alert waits.
    firing: dict
    quiet: list  # The first is just below the threshold. Others are states that look alike.


CASES = {
    "Down": Case(5, {"up": level(0)}, [{"up": level(1)}, {"up": "0 0 0 0 0 1+0x9"}]),
    "Absent": Case(5, {'up{job="other"}': level(1)}, [{"up": level(0)}, {'up{job="playstyle-2"}': level(1)}]),
    "Unhealthy": Case(5, gauges(healthy=0), [gauges(healthy=1)]),
    "NotReady": Case(
        15, gauges(ready=0, healthy=1), [gauges(ready=1, healthy=1), gauges(ready=0, healthy=0)]
    ),
    "NoWorker": Case(5, process("api"), [process("api") | process("worker"), process("all", "embedded")]),
    "Stalled": Case(
        6,
        gauges(lag_records=1, commit_duration_seconds_count=7),
        [
            gauges(lag_records=0, commit_duration_seconds_count=7),
            gauges(lag_records=1) | counters(commit_duration_seconds_count=rising(1)),
        ],
    ),
    "Behind": Case(
        15,
        gauges(lag_records=50_000) | gauges("b", lag_records=50_001),
        [gauges(lag_records=50_000) | gauges("b", lag_records=50_000)],
    ),
    "StaleAnswers": Case(
        11,
        histogram("freshness_seconds", "10.0", "30.0", 101),
        [histogram("freshness_seconds", "10.0", "30.0", 99)],
    ),
    "NoEvents": Case(31, events(accepted=0), [events(accepted=1), events(accepted=0, rejected=1)]),
    "ManyRejects": Case(
        16,
        events(accepted=949, rejected=51),
        [events(accepted=951, rejected=49), events(accepted=0, rejected=0)],
    ),
    "ActionNameFlood": Case(
        16,
        events(accepted=1000, filtered=1000) | counters(overflow_actions_total=rising(11)),
        [
            events(accepted=1000) | counters(overflow_actions_total=rising(9)),
            events(accepted=1000) | counters(overflow_actions_total=level(500_000)),
        ],
    ),
    "TrimmedEvents": Case(
        31,
        counters(trimmed_events_total=rising(1)),
        [counters(trimmed_events_total=level(9)), counters(trimmed_events_total=one_step(29))],
    ),
    "RequestErrors": Case(
        11,
        requests("get_user", 200, 989) | requests("post_events", 503, 11) | requests("get_metrics", 200, 500),
        [
            requests("get_user", 200, 991) | requests("post_events", 503, 9),
            requests("get_user", 200, 9) | requests("check_readiness", 503, 9) | requests("none", 401, 9),
        ],
    ),
    "SlowRequests": Case(
        11, latency("get_user", 101), [latency("get_user", 99), latency("post_events", 500)]
    ),
    "RefitsFailing": Case(
        25,
        counters(refit_failures_total=one_step(10), refits_total=level(4)),
        [
            counters(refit_failures_total=level(1), refits_total=level(4)),
            counters(refit_failures_total=one_step(10), refits_total=one_step(24)),
        ],
    ),
    "NoRefitLeader": Case(
        15,
        process("refit") | gauges(refit_leader=0),
        [process("refit") | gauges(refit_leader=0) | gauges("b", refit_leader=1), process("all", "embedded")],
    ),
    "NoModel": Case(
        30,
        gauges(sessions=1000, open_sessions=100, purchases=101, model_version=0),
        [
            gauges(sessions=1000, open_sessions=100, purchases=100, model_version=0),
            gauges(sessions=9000, open_sessions=0, purchases=0, model_version=1),
        ],
    ),
    "ModelOld": Case(
        121,
        gauges(model_age_seconds=86_401) | events(accepted=1),
        [
            gauges(model_age_seconds=86_400) | events(accepted=1),
            gauges(model_age_seconds=900_000) | events(accepted=0),
        ],
    ),
    "ModelsDiffer": Case(
        10,
        gauges(model_version=3) | gauges("b", model_version=4),
        [gauges(model_version=4) | gauges("b", model_version=4)],
    ),
    "UnknownActions": Case(
        121,
        events(accepted=1000) | counters(unknown_actions_total=rising(51)) | gauges(strategies=3),
        [
            events(accepted=1000) | counters(unknown_actions_total=rising(49)) | gauges(strategies=3),
            events(accepted=1000) | counters(unknown_actions_total=rising(1000)) | gauges(strategies=0),
        ],
    ),
    "Drift": Case(10, counters(drift_alarms_total=one_step(10)), [counters(drift_alarms_total=level(2))]),
    "ArchiveBehind": Case(30, gauges(archive_lag_records=100_001), [gauges(archive_lag_records=100_000)]),
    "ArchiveGap": Case(70, counters(archive_gaps_total=one_step(70)), [gauges(archive_gaps_total=0)]),
    "ErasuresPending": Case(360, gauges(archive_pending_erasures=1), [gauges(archive_pending_erasures=0)]),
}


def with_target(selector):
    name, _, rest = selector.partition("{")
    labels = {"job": "playstyle", "instance": "a"} | dict(re.findall(r'(\w+)="([^"]*)"', rest))
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def scenario(title, alert, series, firing_at):
    """`firing_at` maps minutes to whether the alert fires then."""
    query = f'count(ALERTS{{alertname="Playstyle{alert}", alertstate="firing"}}) or vector(0)'
    return {
        "name": title,
        "interval": "1m",
        "input_series": [{"series": with_target(name), "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": int(fires)}]}
            for minute, fires in firing_at.items()
        ],
    }


def check(folder, scenarios):
    files = [str(DEPLOY / "prometheus" / name) for name in ("recording.yml", "alerts.yml")]
    order = [group["name"] for file in files for group in yaml.safe_load(Path(file).read_text())["groups"]]
    test = {"rule_files": files, "evaluation_interval": "1m", "group_eval_order": order, "tests": scenarios}
    (folder / "test.yml").write_text(yaml.safe_dump(test))
    assert "SUCCESS" in run("promtool", "test", "rules", folder / "test.yml").stdout


@pytest.mark.parametrize("alert", CASES)
def test_it_fires_past_its_threshold_once_it_has_waited_and_not_below(alert, tmp_path):
    minute, firing, quiet = CASES[alert]
    scenarios = [scenario("firing", alert, firing, {minute - 1: False, minute: True})]
    for index, series in enumerate(quiet):
        scenarios.append(scenario(f"quiet {index}", alert, series, {minute: False, minute + 5: False}))
    check(tmp_path, scenarios)


def test_a_gap_found_before_the_first_scrape_fires_for_an_hour(tmp_path):
    series = gauges(archive_gaps_total=1)
    check(tmp_path, [scenario("at the start", "ArchiveGap", series, {0: True, 59: True, 61: False})])


def test_a_cluster_with_no_refit_role_has_no_leader(tmp_path):
    check(tmp_path, [scenario("no role", "NoRefitLeader", process("worker"), {14: False, 15: True})])


def test_every_alert_has_a_case_and_a_runbook_entry():
    alerts = rules("alerts")
    names = [rule["alert"] for rule in alerts]
    assert names == [f"Playstyle{name}" for name in CASES]
    assert names == re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    for rule in alerts:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
        assert rule["labels"]["severity"] in ("critical", "warning", "info")
