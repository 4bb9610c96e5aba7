"""The deeper/wider report: the paper's Tables 3 to 5 and Figure 3 from a sweep's own trials, as one page."""

import math
from pathlib import Path
from typing import Any

from sweeps.config.settings import Head
from sweeps.report.page import Report, render_sweep
from sweeps.results.seeds import seed_metrics
from sweeps.results.stored import StoredSweep
from sweeps.studies.fc.pairs import Pair, pairs_of
from sweeps.studies.fc.published import Published, has_the_papers_setting, published_on
from sweeps.studies.fc.verdicts import Finding, findings


def fc_report(stored: StoredSweep) -> Report:
    sweep, trials, data = stored.sweep, stored.trials, stored.sources.data
    pairs, is_plain = pairs_of(sweep, trials, stored.outputs), sweep.search.kind == "error"
    smallest = {pair.trials[pair.best].search: pair.smallest for pair in reversed(pairs)}
    pairs.sort(key=lambda pair: (pair.condition, pair.layers, pair.net, pair.data))
    found = findings(pairs)
    on_data = {artifact.digest: published_on(artifact) for artifact in data.values()}

    def published(pair: Pair) -> Published | None:
        known = on_data[pair.data.digest]
        return (
            known if known and is_plain and has_the_papers_setting(pair.trials[pair.best].settings) else None
        )

    most = max((sum(head) for pair in pairs for head in pair.errors), default=0)
    page = render_sweep(
        stored,
        Path(__file__).with_name("templates") / "fc.html",
        kind=sweep.search.kind,
        structure=_structure,
        states=[trial.record.outcome.state for trial in trials],
        pairs=pairs,
        findings=found,
        data_sets=sorted({pair.data for pair in pairs}),
        nets=list(dict.fromkeys((pair.net, pair.condition) for pair in pairs)),
        published=published,
        published_data=on_data,
        heads_of=_heads_of,
        over_seeds=lambda trial: seed_metrics(trial.record, sweep.search),
        bar=lambda head: 100 * math.log2(1 + sum(head)) / math.log2(2 + most),
    )
    return Report(page, list(map(_as_json, found)), smallest)


def _structure(head: Head, classes: int) -> str:
    """Return a head as the paper writes it, with the output layer."""
    return "×".join(map(str, (*head, classes))) if head else "output layer only"


def _heads_of(columns: list[tuple[Pair, Published | None]]) -> list[Head]:
    """Return the heads that were tried here or in the paper, in the order of the paper's search."""
    heads = {head for pair, _ in columns for head in pair.trials}
    for pair, paper in columns:
        heads.update(paper.accuracies(pair.trials[pair.best].settings.model.backbone) if paper else ())
    return sorted(heads, key=lambda head: (len(head), head[::-1]))


def _as_json(finding: Finding) -> dict[str, Any]:
    comparisons = [
        {
            "claim": c.claim,
            "verdict": c.verdict,
            "difference": c.difference.value,
            "margin": c.difference.margin,
        }
        for c in finding.comparisons
    ]
    return {"claim": finding.claim, "verdict": finding.verdict, "comparisons": comparisons}
