"""Training curves."""

from collections.abc import Iterator

from sweeps.report.axes import Axis
from sweeps.report.charts import COLOURS, Chart, Mark, Series
from sweeps.report.contests import Contest
from sweeps.studies.hdcnn.candidates import Candidate

CURVES = {
    "base.val_error": ("Base net: validation error", "Error, one view"),
    "base.train_loss": ("Base net: training loss", "Loss"),
    "fine.train_loss": ("Fine components: training loss", "Mean loss"),
    "finetune.train_loss": ("Fine-tuning: training loss", "Loss"),
}
MOST_CURVES, MOST_POINTS = 40, 200


def curves(contest: Contest) -> Iterator[Chart]:
    """Of the lettered models, and faintly of the next most accurate. A shared stage is drawn once."""
    for name, (title, unit) in CURVES.items():
        owners: dict[tuple[float, ...], list[Candidate]] = {}
        for model in (*contest.lettered, *contest.by_error):
            curve = tuple(model.trial.record.outcome.curves.get(name, ()))
            has_it = curve and (name.startswith("base") or not model.is_flat)
            if has_it and (curve in owners or len(owners) < MOST_CURVES):
                owners.setdefault(curve, []).append(model)
        if not owners:
            continue
        series, colours = [], iter(COLOURS)
        for curve, models in owners.items():
            letters = ", ".join(sorted({contest.lettered[m] for m in models if m in contest.lettered}))
            marks = [
                Mark(epoch, value, f"epoch {epoch}: {value:.4g}") for epoch, value in enumerate(curve, 1)
            ]
            marks = marks[:: -1 - len(marks) // MOST_POINTS][::-1]
            colour = next(colours, "slate") if letters else "faint"
            series.append(Series(letters, colour, marks, "joined" if len(marks) < 5 else "line"))
        series.sort(key=lambda one: bool(one.label))
        x = Axis.of_numbers("Epoch", [1, max(map(len, owners))], finest=1)
        show = ("{:g}%" if name.endswith("error") else "{:g}").format
        yield Chart(title, x, Axis.of_numbers(unit, [v for curve in owners for v in curve], show), series)
