"""How many scripts are flagged as automated, and how many people.

python -m benchmarks.automation [simulated] [limits]
python -m benchmarks.automation real --data FOLDER

The protocol:

- `simulated` ingests the simulator's default game with a tenth of its players scripted, for each of SEEDS.
  A scripted player counts as flagged if `export users` says so at the end, and the target is 95%. A person
  counts if any one of their sessions was, and the target is at most 0.5%.
- The same sessions are judged again with their times cut to whole seconds. That has no target.
- `limits` gives the share flagged of single sessions, by their length and the shape of their gaps.
- `real` ingests each public data set with the default settings. Nobody knows who in them is a script.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from playstyle.models.ragged import offsets_of
from playstyle.online.automated import shapes_strategies
from playstyle.online.pace import FEWEST_ACTIONS, flag_sessions
from playstyle.service.simulator import truth_paths
from playstyle.service.simulator.scripts import SCRIPTS

SEEDS, USERS, SCRIPTED = (1, 2, 3), 2100, 0.1
REAL_SETS = (
    "hanabi",
    "pisa_climate",
    "sc2_build_orders",
    "sc2_hotkeys",
    "travian",
    "dodge_the_mud",
    "ogd_waves",
)
LENGTHS, DRAWS, GAP_MS = (25, 50, 100, 200, 500), 20_000, 2000
SHAPES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "Uniform, ±25%": lambda rng, size: rng.uniform(0.75, 1.25, size),
    "Uniform, ±50%": lambda rng, size: rng.uniform(0.5, 1.5, size),
    "Normal, 30%": lambda rng, size: rng.normal(1, 0.3, size).clip(0),
    "Uniform, ±75%": lambda rng, size: rng.uniform(0.25, 1.75, size),
    "Log-normal, 0.5": lambda rng, size: rng.lognormal(0, 0.5, size),
    "Exponential": lambda rng, size: rng.exponential(1, size),
}


def playstyle(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "playstyle.service", *map(str, arguments)], check=True, stdout=2)


def ingested(events: Path, folder: Path) -> tuple[pa.Table, pa.Table]:
    """The exports of users and of sessions."""
    playstyle("ingest", events, "--data", folder / "data")
    for subject in ("users", "sessions"):
        playstyle("export", subject, "--data", folder / "data", "--out", folder / f"{subject}.parquet")
    return pq.read_table(folder / "users.parquet"), pq.read_table(folder / "sessions.parquet")


def flagged_in_whole_seconds(sessions: pa.Table) -> np.ndarray:
    lengths = pc.list_value_length(sessions["offsets_ms"]).to_numpy()
    into_second_ms = sessions["start"].cast(pa.int64()).to_numpy() // 1000 % 1000
    offsets_ms = pc.list_flatten(sessions["offsets_ms"]).to_numpy() + into_second_ms.repeat(lengths)
    return flag_sessions(offsets_ms // 1000 * 1000, offsets_of(lengths))


def share(flags: Any) -> str:
    return f"{np.count_nonzero(flags):,} of {len(flags):,} ({np.asarray(flags).mean():.2%})"


def play(seed: int) -> tuple[pa.Table, pa.Table]:
    """For players and for sessions: the script, and two flags. A person's script is empty."""
    with TemporaryDirectory(prefix="playstyle-bench-") as name:
        log = Path(name) / "game.jsonl"
        playstyle("simulate", "--users", USERS, "--scripted", SCRIPTED, "--seed", seed, "--out", log)
        users, sessions = ingested(log, Path(name))
        truth = pyarrow.csv.read_csv(truth_paths(log).players)

    def flags(table: pa.Table, **more: Any) -> pa.Table:
        rows = pc.index_in(table["user_id"], truth["user_id"].combine_chunks())
        return pa.table({"script": truth["script"].take(rows), "flagged": table["automated"], **more})

    ever = pc.is_in(users["user_id"], sessions["user_id"].filter(sessions["automated"]).combine_chunks())
    return flags(users, ever=ever), flags(sessions, rounded=flagged_in_whole_seconds(sessions))


def simulated() -> None:
    players, sessions = map(pa.concat_tables, zip(*map(play, SEEDS), strict=True))
    groups = {"All scripts": [script.name for script in SCRIPTS]}
    for script in SCRIPTS:
        groups.setdefault(script.name.partition("_")[2], []).append(script.name)
    for script in SCRIPTS:
        groups.setdefault(f"Every {script.gap_ms} ms", []).append(script.name)
    print("\n| Who | Players | Sessions | Sessions, in whole seconds |\n|---|---|---|---|")
    for title, names in (groups | {"People": [""]}).items():
        among = pc.field("script").isin(names)
        flags, own = players.filter(among)["ever" if title == "People" else "flagged"], sessions.filter(among)
        print(f"| {title} | {share(flags)} | {share(own['flagged'])} | {share(own['rounded'])} |")


def limits() -> None:
    rng = np.random.default_rng(0)
    print(f"\n| Gaps | {' | '.join(f'{length} actions' for length in LENGTHS)} |")
    print("|---" * (1 + len(LENGTHS)) + "|")
    for title, draw in SHAPES.items():
        cells = []
        for length in LENGTHS:
            times_ms = (GAP_MS * draw(rng, (DRAWS, length))).cumsum(axis=1).astype(np.int64)
            flags = flag_sessions((times_ms - times_ms[:, :1]).ravel(), np.arange(DRAWS + 1) * length)
            cells.append(f"{flags.mean():.2%}")
        print(f"| {title} | {' | '.join(cells)} |")


def real(data: Path) -> None:
    print(
        "\n| Data | Sessions | Of those long enough | Users with one | Users at the end | Left out of a fit |"
    )
    print("|---" * 6 + "|")
    for name in REAL_SETS:
        with TemporaryDirectory(prefix="playstyle-bench-") as folder:
            users, sessions = ingested(data / name / "events.csv.gz", Path(folder))
        flags = sessions["automated"].to_numpy()
        long = pc.list_value_length(sessions["actions"]).to_numpy() >= FEWEST_ACTIONS
        print(
            f"| `{name}` | {share(flags)} | {share(flags[long])} "
            f"| {len(pc.unique(sessions['user_id'].filter(flags)))} | {share(users['automated'].to_numpy())} "
            f"| {np.count_nonzero(~shapes_strategies(sessions))} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["simulated", "limits"])
    parser.add_argument("--data", type=Path, help="The folder of the public data sets.")
    options = parser.parse_args()
    parts = {"simulated": simulated, "limits": limits, "real": lambda: real(options.data)}
    if set(options.parts) - set(parts) or ("real" in options.parts and not options.data):
        parser.error("the parts are simulated, limits and real, which needs --data")
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
