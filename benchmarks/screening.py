"""Sets screening and successive halving beside the exhaustive greedy search: saving, regret, rank agreement.

    python benchmarks/screening.py SWEEP [KEY=VALUE ...] --home DIR

SWEEP is a greedy FC study with several seeds. All its runs share the home, so no net is trained twice, and a
search's cost is the recorded time of the stages that it asks for. Halving is replayed on the exhaustive
search's curves, in the order of its trials. Every figure is on validation.
"""

import argparse
import json
from dataclasses import dataclass

from scipy.stats import spearmanr

from ray_jobs.api import run
from sweeps.config.search_settings import EarlyStopping
from sweeps.config.settings import Head
from sweeps.config.sweep_file import load_sweep
from sweeps.engine.home import Home
from sweeps.engine.store import Store, stage_of
from sweeps.results.records import Record
from sweeps.results.seeds import seed_values
from sweeps.search.halving import SuccessiveHalving
from sweeps.studies.fc.estimates import Noise

Records = dict[Head, Record]


@dataclass(frozen=True)
class Choice:
    head: Head
    seconds: float
    estimates: dict[Head, float]
    """The cheap figures that it was chosen by."""


def records_by_search(results) -> dict[str, Records]:
    found: dict[str, Records] = {}
    for row in (row for row in results.trials if not row["variant"]):
        path = results.folder / "trials" / f"{row['trial']:05}.json"
        record = Record.model_validate_json(path.read_text())
        found.setdefault(row["search"], {})[record.settings.model.head] = record
    return found


def errors(records: Records) -> dict[Head, float]:
    return {head: r.outcome.metrics["val_error"] for head, r in records.items() if r.outcome.metrics}


def best(figures: dict[Head, float]) -> Head:
    return min(figures, key=lambda head: (figures[head], sum(head)))


def searched(records: Records, store: Store) -> Choice:
    outcomes = [outcome for r in records.values() for outcome in (r.outcome, r.screened) if outcome]
    keys = {key for outcome in outcomes for key in outcome.stages if stage_of(key) != "data"}
    screened = {head: r.screened.metrics["screened_val_error"] for head, r in records.items() if r.screened}
    return Choice(best(errors(records)), sum(store.find(key).seconds for key in keys), screened)


def halved(records: Records, store: Store) -> Choice:
    halving, seconds, finished, early = SuccessiveHalving(EarlyStopping()), 0.0, {}, {}
    for head, error in errors(records).items():
        curve = records[head].outcome.curves["base.val_error"]
        ends = (n for n in range(1, len(curve)) if not halving.passes("", str(head), curve[:n], len(curve)))
        epochs = next(ends, len(curve))
        seconds += searched({head: records[head]}, store).seconds * epochs / len(curve)
        early[head] = curve[halving.rungs(len(curve))[0] - 1]
        if epochs == len(curve):
            finished[head] = error
    return Choice(best(finished), seconds, early)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--home", required=True)
    given = parser.parse_args()
    sweep = load_sweep(given.sweep, given.overrides)
    store, seeds = Home.open(given.home).store(sweep.name), sweep.search.seeds

    def search(*overrides: str) -> dict[str, Records]:
        return records_by_search(run(given.sweep, [*given.overrides, *overrides], home=given.home))

    def over_seeds(pair: str, head: Head) -> list[float]:
        held = [f"space.{name}={json.dumps([value])}" for name, value in json.loads(pair).items()]
        found = search(f"name={sweep.name}-chosen", "search.sampler=grid", f"model.head={list(head)}", *held)
        return seed_values(found[pair][head], "val_error", seeds)

    exhaustive, screened = (
        search(),
        search(f"name={sweep.name}-screen", "search.sampler=screen", "search.seeds=1"),
    )
    print(
        "| Search | Method | Head | Seconds | Of exhaustive | Regret | Rank agreement |\n" + "|---" * 7 + "|"
    )
    for pair, records in exhaustive.items():
        full, truth = searched(records, store), errors(records)
        winner = seed_values(records[full.head], "val_error", seeds)
        print(f"| {pair} | all {len(records)} | {list(full.head)} | {full.seconds:.0f} | | | |")
        for method, choice in {
            "screen": searched(screened[pair], store),
            "halving": halved(records, store),
        }.items():
            regret = "the same head"
            if choice.head != full.head:
                chosen = over_seeds(pair, choice.head)
                images = store.find(records[()].outcome.stages[0]).result["splits"]["validation"]
                noise = Noise.of([winner, chosen], images)
                difference = noise.mean(chosen) - noise.mean(winner)
                regret = f"{difference.value:+.2f} ± {difference.margin:.2f}"
            both = [(truth[head], figure) for head, figure in choice.estimates.items() if head in truth]
            print(
                f"| | {method} | {list(choice.head)} | {choice.seconds:.0f} ",
                f"| {choice.seconds / full.seconds:.0%} | {regret} ",
                f"| {spearmanr(both).statistic:.2f} ({len(both)} heads) |",
                flush=True,
            )


if __name__ == "__main__":
    main()
