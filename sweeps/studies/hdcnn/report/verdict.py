"""Whether HD-CNN helps, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sweeps import formats
from sweeps.engine.metric import SPLIT_NAMES
from sweeps.report.page import unmet_constraints
from sweeps.results.intervals import Difference
from sweeps.studies.hdcnn.candidates import CONTROLS, Candidate
from sweeps.studies.hdcnn.report.search_result import SearchResult

EQUAL_COMPUTE = 0.9
"""A control counts as equal in compute if it had at least this share of the HD-CNN's training."""


@dataclass(frozen=True)
class Comparison:
    """A model's error minus a baseline's."""

    baseline: Candidate
    split: str
    by_image: Difference
    by_seed: Difference | None = None

    @property
    def sign(self) -> int:
        """With several seeds, a difference counts only if their interval agrees."""
        return 0 if self.by_seed and self.by_seed.sign != self.by_image.sign else self.by_image.sign


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "mixed", "bad", "plain"]
    headline: str
    detail: str
    comparisons: tuple[Comparison, ...] = ()


def compare(model: Candidate, baseline: Candidate, split: str = "test", seeds: int = 1) -> Comparison:
    """Compare two models on this split, or on validation if either was not tested."""
    if not (by_image := model.against(baseline, split)):
        return compare(model, baseline, "val")
    ours, theirs = (m.seed_errors(seeds) if split == "test" else {} for m in (model, baseline))
    differences = [ours[n] - theirs[n] for n in ours if n in theirs]
    by_seed = Difference.by_seed(differences) if len(differences) > 1 else None
    return Comparison(baseline, SPLIT_NAMES[split], by_image, by_seed)


def verdict(result: SearchResult) -> Verdict:
    """Return whether HD-CNN helps. It may use the test split, since it chooses no model."""
    if not result.models:
        return Verdict("bad", "No trial completed", "There is nothing to compare.")
    if not result.by_error:
        return Verdict("bad", "No trial meets the constraints", unmet_constraints(result.sweep.search))
    model, seeds = result.hdcnn or result.by_error[0], result.sweep.search.seeds
    comparisons = tuple(compare(model, baseline, seeds=seeds) for baseline in result.baselines(model))
    split: str = "val" if model.error("test") is None else "test"
    error = result.sweep.search.metrics[f"{split}_{model.kind}"].phrase(model.error(split) or 0)
    if model.is_flat or not comparisons:
        detail = "No HD-CNN completed within the constraints, so this sweep does not show whether one helps."
        if not any(trial.settings.hierarchy for trial in result.trials):
            detail = "Every trial is a flat net, so this sweep does not show whether HD-CNN helps."
        return Verdict("plain", f"The most accurate is {model.name}, with {error}", detail, comparisons)

    def named(sign: int, last: str = "and") -> str:
        names = [m.baseline.name for m in comparisons if m.sign == sign]
        return formats.listing([n if n.startswith(("flat", "variant")) else f"the {n}" for n in names], last)

    relations = {-1: "beats", 0: "is within noise of", 1: "loses to"}
    findings = [f"{relation} {named(sign)}" for sign, relation in relations.items() if named(sign)]
    detail = f"The most accurate HD-CNN, {model.name}, has {error}. It {', and '.join(findings)}."
    detail += _cost_sentence(model)
    if named(1):
        return Verdict("bad", "HD-CNN does not help here: a flat net is more accurate", detail, comparisons)
    if not comparisons[0].sign:
        headline = "HD-CNN does not measurably help here: it is within noise of its base net"
        return Verdict("bad", headline, detail, comparisons)
    if named(0):
        headline = "HD-CNN beats its base net, but a flat net does as well, within noise"
        return Verdict("mixed", headline, detail, comparisons)
    if len(comparisons) == 1:
        detail += " Its further training alone may explain the gain: add controls: [equal_compute] to tell."
        return Verdict(
            "mixed", "HD-CNN beats its base net, but was compared with no other flat net", detail, comparisons
        )
    if (share := _control_training(model, comparisons)) < EQUAL_COMPUTE:
        detail += (
            f" The equal-compute net was matched to another trial, and had only {share:.0%} of its training."
        )
        return Verdict(
            "mixed", "HD-CNN beats every flat net, but was trained for longer", detail, comparisons
        )
    return Verdict(
        "good", "HD-CNN helps: it beats its base net and every other flat net", detail, comparisons
    )


def _control_training(model: Candidate, comparisons: Sequence[Comparison]) -> float:
    """Return the control's share of the model's training. It follows the best trial, maybe another."""
    control = next((m.baseline for m in comparisons if m.baseline.name == CONTROLS["equal_compute"]), model)
    ours, theirs = model.metric("train_flops"), control.metric("train_flops")
    return theirs / ours if ours and theirs else 1


def _cost_sentence(model: Candidate) -> str:
    costs = [(model.metric(cost), model.base.metric(cost)) for cost in ("flops", "model_bytes")]
    ratios = [formats.times(ours / base) for ours, base in costs if ours and base]
    return (
        " It takes {} the operations of its base net, and is {} the size.".format(*ratios) if ratios else ""
    )
