"""Several sweeps on one page. Only those with the same data are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from string import ascii_uppercase
from typing import Self

from sweeps.config.metrics import COSTS
from sweeps.dotted import brief, flatten, within
from sweeps.engine.metric import Metric
from sweeps.report.charts import COLOURS, Chart, Series
from sweeps.report.compute import compute_costs
from sweeps.report.page import render
from sweeps.report.tradeoffs import tradeoff_chart
from sweeps.results.stored import StoredSweep
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.charts import marks
from sweeps.studies.hdcnn.report.page import TEMPLATES
from sweeps.studies.hdcnn.report.search_result import SearchResult, search_results
from sweeps.studies.hdcnn.report.verdict import Comparison, Verdict, compare, verdict


@dataclass(frozen=True)
class Entry:
    """A search's most accurate model."""

    result: SearchResult
    letter: str
    colour: str

    @property
    def model(self) -> Candidate:
        return self.result.by_error[0]

    @property
    def name(self) -> str:
        return ", ".join([self.result.sweep.name, *self.result.condition])

    @property
    def verdict(self) -> Verdict | None:
        return verdict(self.result) if self.result.hdcnn else None


@dataclass(frozen=True)
class DataSetSection:
    """The searches on one data set, from the most accurate on validation."""

    entries: list[Entry]
    comparisons: list[Comparison]
    """The first against each of the others."""

    @classmethod
    def of(cls, results: Sequence[SearchResult]) -> Self:
        ordered = sorted(results, key=lambda result: result.by_error[0].error("val") or 0)
        entries = list(map(Entry, ordered, cycle(ascii_uppercase), cycle(COLOURS)))
        seeds = min(result.sweep.search.seeds for result in results)
        return cls(entries, [compare(entries[0].model, entry.model, seeds=seeds) for entry in entries[1:]])

    @property
    def charts(self) -> list[Chart]:
        def series(cost: Metric) -> list[Series]:
            fronts, bests = [], []
            for e in self.entries:
                front = marks(e.result, e.result.front(cost, e.result.error), cost)
                fronts += [Series("", e.colour, front, "steps"), Series(e.name, e.colour, front)]
                bests += [
                    Series("", e.colour, marks(e.result, [e.model], cost, {e.model: e.letter}), "letters")
                ]
            return fronts + bests[::-1]

        first = self.entries[0].result
        costs = [first.sweep.search.metrics[name] for name in COSTS]
        return [tradeoff_chart(cost, first.error, series(cost)) for cost in costs]

    @property
    def differences(self) -> dict[str, list[str]]:
        """The settings in which the models differ. A setting that is None is blank."""
        trees = [flatten(entry.model.trial.settings.model_dump(mode="json")) for entry in self.entries]
        names = [
            name for name in dict.fromkeys(n for tree in trees for n in tree) if not within(name, "data")
        ]
        rows = {
            name: ["" if tree.get(name) is None else brief(tree[name]) for tree in trees] for name in names
        }
        return {name: values for name, values in sorted(rows.items()) if len(set(values)) > 1}


def comparison_page(sweeps: Sequence[StoredSweep]) -> str:
    """Return the page. It shows the first sweep's kind of error."""
    on_data: dict[str, list[SearchResult]] = {}
    rows, kind = [], sweeps[0].sweep.search.kind
    for stored in sweeps:
        trials = stored.trials
        results = [result for result in search_results(stored, kind) if result.by_error]
        for result in results:
            on_data.setdefault(result.data.digest, []).append(result)
        rows.append((stored.sweep, len(trials), bool(results), compute_costs(stored)[0]))
    sections = sorted(map(DataSetSection.of, on_data.values()), key=lambda section: -len(section.entries))
    error = sweeps[0].sweep.search.metrics[f"val_{kind}"]
    return render(TEMPLATES / "comparison.html", sweeps=rows, sections=sections, error=error)
