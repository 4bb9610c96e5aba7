"""Several sweeps on one page. Only those with the same data are set against each other."""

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
from sweeps.studies.hdcnn.report.contests import Contest, contests_of
from sweeps.studies.hdcnn.report.page import TEMPLATES
from sweeps.studies.hdcnn.report.verdict import Match, Verdict, match, verdict


@dataclass(frozen=True)
class Entry:
    """A search's most accurate model."""

    contest: Contest
    letter: str
    colour: str

    @property
    def model(self) -> Candidate:
        return self.contest.by_error[0]

    @property
    def name(self) -> str:
        return ", ".join([self.contest.sweep.name, *self.contest.condition])

    @property
    def verdict(self) -> Verdict | None:
        return verdict(self.contest) if self.contest.hdcnn else None


@dataclass(frozen=True)
class Meeting:
    """The searches on one data set, from the most accurate on validation."""

    entries: list[Entry]
    matches: list[Match]
    """The first against each of the others."""

    @classmethod
    def of(cls, contests: Sequence[Contest]) -> Self:
        ordered = sorted(contests, key=lambda contest: contest.by_error[0].error("val") or 0)
        entries = list(map(Entry, ordered, cycle(ascii_uppercase), cycle(COLOURS)))
        seeds = min(contest.sweep.search.seeds for contest in contests)
        return cls(entries, [match(entries[0].model, entry.model, seeds=seeds) for entry in entries[1:]])

    @property
    def charts(self) -> list[Chart]:
        def series(cost: Metric) -> list[Series]:
            fronts, bests = [], []
            for e in self.entries:
                unbeaten = marks(e.contest, e.contest.front(cost, e.contest.error), cost)
                fronts += [Series("", e.colour, unbeaten, "steps"), Series(e.name, e.colour, unbeaten)]
                bests += [
                    Series("", e.colour, marks(e.contest, [e.model], cost, {e.model: e.letter}), "letters")
                ]
            return fronts + bests[::-1]

        first = self.entries[0].contest
        costs = [first.sweep.search.metrics[name] for name in COSTS]
        return [tradeoff_chart(cost, first.error, series(cost)) for cost in costs]

    @property
    def differences(self) -> dict[str, list[str]]:
        """The settings in which the models differ. What is null, or in a null section, is blank."""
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
    on_data: dict[str, list[Contest]] = {}
    rows, kind = [], sweeps[0].sweep.search.kind
    for stored in sweeps:
        trials = stored.trials
        contests = [contest for contest in contests_of(stored, kind) if contest.by_error]
        for contest in contests:
            on_data.setdefault(contest.data.digest, []).append(contest)
        rows.append((stored.sweep, len(trials), bool(contests), compute_costs(stored)[0]))
    meetings = sorted(map(Meeting.of, on_data.values()), key=lambda meeting: -len(meeting.entries))
    error = sweeps[0].sweep.search.metrics[f"val_{kind}"]
    return render(TEMPLATES / "comparison.html", sweeps=rows, meetings=meetings, error=error)
