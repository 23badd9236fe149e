from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from playstyle.batch.refit import refit
from playstyle.consumers.decode.decoder import Decoder
from playstyle.consumers.embedded.engine import EmbeddedEngine
from playstyle.models.choice import Purchase
from playstyle.models.strategies.synthetic import Population
from playstyle.online.engine.settings import SessionSettings
from playstyle.online.model_inputs import to_sessions
from playstyle.online.monitor import buyers as buyers_module
from playstyle.online.monitor.quality import Quality
from playstyle.online.schema import PURCHASES
from playstyle.service.simulator import Scenario, Simulation, json_lines
from support.archive import purchase
from support.refit import WEIGHTS, Folder, bought, played

POPULATION = Population.plant(4, np.random.default_rng(1))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("data"))
    folder.archive.append(played(POPULATION, 200, 1, strategies=[0, 1, 2])[0], bought(WEIGHTS, 200, 1))
    refit(folder.job)
    return folder.models


def scored(quality, sessions=None, purchases=None):
    quality.observe(sessions, purchases)
    quality.score()
    return quality.status()


def test_the_loss_is_that_of_the_mixture_on_rows_that_the_model_has_not_seen(models):
    quality, model = Quality(models), models.serving().strategies
    assert scored(quality, played(POPULATION, 5, 1)[0], bought(WEIGHTS, 5, 1)) == (None, None, 0)
    table = played(POPULATION, 5, 2, recorded_ms=2)[0]
    total = steps = 0
    for actions in table["actions"].to_pylist():
        codes = model.encode(actions)
        chains, seen = 1.0, np.zeros(model.transitions.shape[1:])
        for source, target in pairwise(codes):
            own = seen[source] * model.variation[source]
            chains *= (model.transitions[:, source, target] + own[target]) / (1 + own.sum())
            seen[source, target] += 1
        total, steps = total - np.log(chains @ model.prior / model.prior.sum()), steps + len(codes) - 1
    assert to_sessions(table).n_sessions > 5
    assert scored(quality, table).strategy_loss == pytest.approx(total / steps)


def test_a_purchase_is_scored_on_the_history_before_it(models):
    quality, history, losses = Quality(models), [], []
    for number in range(4):
        probabilities = models.serving().choice.predict(["hat", "wig"], history=history).probabilities
        losses.append(-np.log(probabilities["wig"]))
        history.append(Purchase("wig", ["hat", "wig"]))
        row = purchase("u1", number, "wig", ["hat", "wig"], recorded_ms=2)
        status = scored(quality, purchases=pa.Table.from_pylist([row], schema=PURCHASES))
    assert status.choice_loss == pytest.approx(np.mean(losses), rel=1e-3)


def test_changed_tastes_call_a_refit_and_their_return_does_not(models, monkeypatch):
    monkeypatch.setattr(buyers_module, "SAMPLE_ROWS", 100_000)
    calls = []
    quality = Quality(models, on_drift=lambda: calls.append(True))
    backwards = {item: -weight for item, weight in WEIGHTS.items()}
    for seed, (weights, alarms) in enumerate(
        [(WEIGHTS, 0), (WEIGHTS, 0), (backwards, 1), (backwards, 1), (WEIGHTS, 1)]
    ):
        assert scored(quality, purchases=bought(weights, 300, seed, recorded_ms=2)).drift_alarms == alarms
    assert calls == [True]


def test_the_sample_of_buyers_is_bounded(monkeypatch):
    monkeypatch.setattr(buyers_module, "SAMPLE_ROWS", 100)
    sample, table = buyers_module.BuyerSample(), bought(WEIGHTS, 200, 0)
    sample.add(table)
    histories, cut = sample.add(table)
    assert cut.tolist() == [5] * 20 and len(histories) == 6 * 20


def test_a_million_steady_events_raise_no_alarm(tmp_path):
    folder, decoder = Folder(tmp_path), Decoder()
    simulation, quality = Simulation(Scenario(users=2000, seed=11)), Quality(folder.models)
    with EmbeddedEngine(folder.archive, folder.models, SessionSettings()) as engine:

        def feed(events):
            for table in simulation.run(events=events):
                for start in range(0, len(table), 25_000):  # So few that every session is scored.
                    (step,) = engine.commit(decoder.decode_body(json_lines(table.slice(start, 25_000)))).steps
                    scored(quality, step.sessions, step.purchases)

        feed(100_000)
        refit(folder.job)
        feed(1_000_000)
        assert engine.shard.totals.actions > 1_000_000
    status = quality.status()
    assert status.drift_alarms == 0 and status.strategy_loss > 0 and status.choice_loss > 0
