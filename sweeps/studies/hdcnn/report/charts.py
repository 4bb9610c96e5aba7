"""The charts of one search: trade-offs, the effect of each field, and training curves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sweeps.engine.metric import Metric
from sweeps.report.charts import COLOURS, Chart, Mark, Series
from sweeps.report.curves import curve_chart
from sweeps.report.effects import effect_chart
from sweeps.report.fields import Field
from sweeps.report.table import best_first
from sweeps.report.tradeoffs import tradeoff_chart
from sweeps.results.records import Trial
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.search_result import SearchResult

SAVINGS = {"gating": "components_run", "pq": "model_bytes", "compression": "model_bytes"}
"""The cost that the fields of each section trade against error."""
CURVES = {
    "base.val_error": ("Base net: validation error", "Error, one view"),
    "base.train_loss": ("Base net: training loss", "Loss"),
    "fine.train_loss": ("Fine components: training loss", "Mean loss"),
    "finetune.train_loss": ("Fine-tuning: training loss", "Loss"),
}


def tradeoffs(result: SearchResult) -> list[Chart]:
    """Return the error against each other metric."""
    if len(result.models) + len(result.lettered) < 3:
        return []
    front = dict.fromkeys(result.front(*result.metrics))
    others = [m for m in result.models.values() if m not in front and m not in result.lettered]

    def series(x: Metric) -> list[Series]:
        def lettered(flat: bool) -> list[Mark]:
            shown = [model for model in reversed(result.lettered) if model.is_flat == flat]
            return marks(result, shown, x, result.lettered)

        return [
            Series("other trials", "faint", marks(result, others, x)),
            Series("", "blue", marks(result, result.front(x, result.error), x), "steps"),
            Series("Pareto front", "blue", marks(result, front, x)),
            Series("flat net", "flat", lettered(True), "letters"),
            Series("", "blue", lettered(False), "letters"),
        ]

    return [tradeoff_chart(x, result.error, series(x)) for x in result.metrics[1:]]


def marks(
    result: SearchResult,
    models: Iterable[Candidate],
    x: Metric,
    letters: Mapping[Candidate, str] | None = None,
) -> list[Mark]:
    """Return a mark for each model that has both `x` and the error."""
    found = []
    for model in models:
        values = {m.name: model.metric(m.name) for m in result.metrics}
        if (across := values[x.name]) is not None and (error := values[result.error.name]) is not None:
            shown = (m.format(value) for m in result.metrics if (value := values[m.name]) is not None)
            tip = f"{result.describe(model)}\n{', '.join(shown)}"
            found.append(Mark(across, error, tip, letters[model] if letters else ""))
    return found


def effects(result: SearchResult) -> Iterator[Chart]:
    """Yield each field's effect on the error, on the first objective, and on the cost that it cuts."""
    table = result.sweep.search.metrics

    def describe(trial: Trial) -> str:
        return result.describe(result.models[trial.record.trial])

    def baseline(field: Field) -> Series | None:
        best = field.trials[0]
        if (
            not best.settings.hierarchy
            or (error := result.models[best.record.trial].base.error("val")) is None
        ):
            return None
        return Series("base net", "flat", [Mark(field.value(best), error)], "level")

    fields = {field.name: field for field in result.fields}
    pairs: list[tuple[Field, Field | None]] = []
    gamma = fields.get("hierarchy.gamma")
    if gamma and "hierarchy.K" in fields and len(gamma.levels) <= len(COLOURS):
        pairs.append((fields.pop("hierarchy.K"), fields.pop(gamma.name)))
    first = [m for m in result.metrics[1:] if m.split and m.name == result.sweep.search.objectives[0]]
    for field, by in [*pairs, *((field, None) for field in fields.values())]:
        yield effect_chart(result.error, field, result.fields, describe, by, baseline(field))
        for metric in first:
            ordered = replace(field, trials=best_first(field.trials, [metric]))
            yield effect_chart(metric, ordered, result.fields, describe, by)
        if cost := SAVINGS.get(field.name.partition(".")[0]):
            yield effect_chart(
                table[cost], field, result.fields, describe, from_zero=cost == "components_run"
            )


def curves(result: SearchResult) -> Iterator[Chart]:
    """Yield the curves of the lettered models, and faint ones of the next most accurate."""
    for name, (title, y_title) in CURVES.items():
        found = (
            (result.lettered.get(model, ""), model.trial.record.outcome.curves.get(name, ()))
            for model in (*result.lettered, *result.by_error)
            if name.startswith("base") or not model.is_flat
        )
        if chart := curve_chart(
            title, y_title, found, ("{:g}%" if name.endswith("error") else "{:g}").format
        ):
            yield chart
