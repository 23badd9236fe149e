import random

import numpy as np
import pyarrow as pa

from playstyle.models.choice import MAX_FEATURES, Choices, Purchase
from playstyle.online.model_inputs import to_choices, to_sessions
from playstyle.online.schema import PURCHASES, SESSIONS
from support.archive import purchase, session


def in_chunks(rows, schema):
    """As tables come from the archive: sliced, and in several pieces."""
    table = pa.Table.from_pylist([rows[-1], *rows], schema=schema)
    return pa.concat_tables([table.slice(1, 2), table.slice(3)])


def test_sessions_keep_their_users_and_actions():
    users = [[["a", "b"], ["c"]], [["b", "b", "é"]], [["a"], ["d", "a"]]]
    rows = [session(f"u{u}", n, actions) for u, own in enumerate(users) for n, actions in enumerate(own)]
    assert to_sessions(in_chunks(rows, SESSIONS)).to_users() == users


def test_empty_tables():
    assert to_sessions(SESSIONS.empty_table()).n_users == to_choices(PURCHASES.empty_table()).n_users == 0


def test_choices_equal_those_built_one_purchase_at_a_time():
    rng = random.Random(0)

    def draw():
        offered = rng.choice([None, rng.sample("abcdef", rng.randint(1, 4))])
        values = [float(rng.randrange(9)) for _ in offered or ()]
        features = dict.fromkeys(rng.sample("xyz", rng.randrange(3)), values[::-1])
        given = [rng.choice([None, value]) if offered else None for value in (values, features)]
        return Purchase(rng.choice([None, "a", "g"]), offered, rng.choice([None, "rare", "epic"]), *given)

    histories = [[draw() for _ in range(rng.randint(1, 5))] for _ in range(30)]
    rows = [
        purchase(f"u{u}", n, p.item, p.offered, category=p.category, prices=p.prices, features=p.features)
        for u, history in enumerate(histories)
        for n, p in enumerate(history)
    ]

    def plain(choices):
        items, categories = np.array([*choices.items, None]), np.array([*choices.categories, None])
        features = np.nan_to_num(choices.feature_columns(["price", "x", "y", "z"]), nan=-1)
        columns = items[choices.offered], items[choices.chosen], categories[choices.category], features
        return [column.tolist() for column in (*columns, choices.offer_offsets, choices.user_offsets)]

    assert plain(to_choices(in_chunks(rows, PURCHASES))) == plain(Choices.from_histories(histories))


def test_only_the_commonest_features_are_kept_and_misfits_are_not_given():
    rows = [purchase("u1", n, features={f"f{n}": [1.0, 2.0], "common": [3.0, 4.0]}) for n in range(100)]
    choices = to_choices(in_chunks([*rows, purchase("u2", features={"common": [1.0]})], PURCHASES))
    assert len(choices.feature_names) == MAX_FEATURES
    assert np.isnan(choices.feature_columns(["common"])[:, 0]).tolist() == [False] * 200 + [True] * 2
