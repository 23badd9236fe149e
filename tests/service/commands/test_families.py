"""Families on the command line and over HTTP."""

import io
import json
import shutil
from dataclasses import replace

import pytest
from rich.console import Console

from playstyle.models.strategies.inference import infer
from playstyle.models.strategies.sessions import Sessions
from playstyle.service.commands.findings import print_findings, stability_text
from playstyle.service.settings import Settings
from support.families import in_one, in_two, regrouped_copy
from support.service_games import NO_REFITS, play, write_events


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def rows(invoke, data):
    def exported(what):
        result = invoke("export", what, "--data", data)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return exported


def findings(store, data):
    console = Console(file=io.StringIO(), width=200)
    print_findings(console, Settings(data=str(data)), store.report(store.serving_version()))
    return console.file.getvalue()


def test_the_count_is_as_asked_until_a_refit_that_does_not_ask(invoke, analyzed, data, rows):
    shutil.copytree(analyzed.data, data)
    assert "2 families of" in invoke("analyze", analyzed.file, "--data", data, "--families", 2).stdout
    assert len(rows("families")) == 2
    assert "Families (3): as asked" in invoke("refit", "--data", data, "--families", 3).stdout
    assert len(rows("families")) == 3
    result = invoke("refit", "--data", data)
    assert "chosen by the fit" in result.stdout and "fitted with --families 3" in result.stderr
    assert "--families" not in invoke("refit", "--data", data).stderr

    alone = invoke("analyze", analyzed.file, "--data", data, "--families", 1).stdout
    assert "One family was asked for" in alone and "reproduced" not in alone
    assert [invoke("refit", "--data", data, "--families", n).returncode for n in (0, 9)] == [2, 2]


def test_a_refit_says_which_names_fell_out_of_use(invoke, analyzed, data, rows):
    shutil.copytree(analyzed.data, data)
    invoke("refit", "--data", data, "--families", 2)
    before = {row["id"] for row in rows("families")}
    for id_ in before:
        invoke("models", "name", id_, f"Our {id_}", "--data", data)
    said = invoke("refit", "--data", data, "--families", 1).stderr
    (gone,) = before - {row["id"] for row in rows("families")}
    assert [line for line in said.splitlines() if "Your name" in line] == [
        f'Your name "Our {gone}" is no longer in use: it was that of {gone}.'
    ]


def test_sessions_without_a_step_show_none(invoke, tmp_path, data):
    events = [event for user in range(30) for event in play(user, ["chat" if user < 3 else "spin"])]
    shown = invoke("analyze", write_events(tmp_path / "events.jsonl", events), "--data", data).stdout
    assert "No session has a second action" in shown and "Mostly spin" in shown and "→" not in shown


def test_the_exports_agree_on_the_families(analyzed, data, rows):
    model = regrouped_copy(analyzed.data, data, in_two).serving().strategies
    families, strategies = rows("families"), rows("strategies")
    assert [(f["id"], f["name"], f["stability"]) for f in families] == [
        ("f1", "Clan 1", 0.912),
        ("f2", "Clan 2", None),
    ]
    for family in families:
        own = [strategy for strategy in strategies if strategy["family"] == family["id"]]
        assert family["strategies"] == [strategy["id"] for strategy in own]
        assert family["share"] == pytest.approx(sum(strategy["share"] for strategy in own))

    (rare,) = families[1]["strategies"]
    sessions = rows("sessions")
    for user in rows("users"):
        assert user["families"]["f2"] == pytest.approx(user["strategies"][rare])
        assert user["family"] == ("f2" if user["strategies"][rare] > 0.5 else "f1")
        own = [session for session in sessions if session["user_id"] == user["user_id"]]
        phi = infer(model, Sessions.from_users([[session["actions"] for session in own]])).phi
        expected = ["f2" if chance > 0.5 else "f1" for chance in phi[:, model.ids.index(rare)]]
        assert [session["family"] for session in own] == expected
    assert {session["family"] for session in sessions} == {"f1", "f2"}


def test_models_lists_and_names_families(invoke, analyzed, data, rows):
    regrouped_copy(analyzed.data, data, in_two)
    assert invoke("models", "name", "f1", "Builders", "--data", data).stdout == "f1 is now Builders.\n"
    lines = [line.split() for line in invoke("models", "--data", data).stdout.splitlines()]
    assert [line[2:] for line in lines if line[:1] in (["f1"], ["f2"])] == [
        ["very", "stable", "(0.91)", "Builders"],
        ["unknown", "Clan", "2"],
    ]
    listed = json.loads(invoke("models", "--json", "--data", data).stdout)
    assert listed["families"] == rows("families")
    assert {strategy["family"] for strategy in listed["strategies"]} == {"f1", "f2"}
    assert "The ids are f1, f2, s" in invoke("models", "name", "f9", "x", "--data", data).stderr


def test_the_service_lists_and_names_families(start_service, analyzed, data, rows):
    regrouped_copy(analyzed.data, data, in_two)
    http = start_service(data=data, env=NO_REFITS).http
    assert http.patch("/v1/families/f1", json={"name": " Builders "}).json() == {"name": "Builders"}
    served = http.get("/v1/families").json()
    assert served == {"model_version": 2, "families": rows("families")}
    assert served["families"][0]["name"] == "Builders"
    assert http.patch("/v1/families/f1", json={"name": None}).json() == {"name": "Clan 1"}
    assert http.patch("/v1/families/f1", json={"name": "x" * 81}).status_code == 422
    assert http.patch("/v1/families/f9", json={"name": "x"}).status_code == 404
    assert http.patch("/v1/families/s1", json={"name": "x"}).status_code == 404
    assert http.patch("/v1/strategies/f1", json={"name": "x"}).status_code == 404


def test_the_summary_has_each_family_and_then_its_strategies(analyzed, data):
    store = regrouped_copy(analyzed.data, data, in_two)
    model = store.serving().strategies
    opening, first, second = findings(store, data).split("Clan ")
    assert f"2 families of {len(model.ids)} strategies" in opening
    assert "very stable (0.91)" in first and "stability unknown" in second
    assert all(model.names[k] in first for k in model.families.members(0)[:2])
    assert f"One strategy, {model.ids[model.shares.argmin()]}" in second


@pytest.mark.parametrize(
    ("regroup", "words"),
    [(in_one, "No grouping"), (lambda model: replace(model, families=None), "next refit will find")],
)
def test_without_two_families_the_summary_says_why_and_has_the_strategies(analyzed, data, regroup, words):
    store = regrouped_copy(analyzed.data, data, regroup)
    said = findings(store, data)
    assert words in said and "stab" not in said
    assert all(name in said for name in store.serving().strategies.names)


def test_a_model_without_families_exports_none(analyzed, data, rows):
    regrouped_copy(analyzed.data, data, lambda model: replace(model, families=None))
    assert rows("families") == []
    assert {row["family"] for what in ("strategies", "sessions", "users") for row in rows(what)} == {None}


def test_one_way_to_play_is_said_plainly(invoke, tmp_path, data):
    events = [event for user in range(30) for event in play(user, ["dig", "sell"] * 5)]
    result = invoke("analyze", write_events(tmp_path / "events.jsonl", events), "--data", data)
    assert "The data show only one way to play. So few users may not show the others." in result.stdout


@pytest.mark.parametrize(
    ("stability", "text"),
    [
        (0.846, "very stable (0.85)"),
        (0.844, "stable (0.84)"),
        (0.74, "loose (0.74)"),
        (0.59, "unstable (0.59)"),
        (0.0, "unstable (0.00)"),
    ],
)
def test_the_word_for_a_stability_follows_the_figure_shown(stability, text):
    assert stability_text(stability) == text
