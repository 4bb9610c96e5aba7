"""Whether HD-CNN helps, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sweeps import formats
from sweeps.engine.metric import SPLIT_NAMES
from sweeps.report.page import unmet_constraints
from sweeps.results.intervals import Difference
from sweeps.studies.hdcnn.candidates import CONTROLS, Candidate
from sweeps.studies.hdcnn.report.contests import Contest

EQUAL_COMPUTE = 0.9
"""The least part of an HD-CNN's training that counts as equal to it."""


@dataclass(frozen=True)
class Match:
    """One model against another."""

    rival: Candidate
    split: str
    by_image: Difference
    by_seed: Difference | None = None

    @property
    def sign(self) -> int:
        """With several seeds, a difference counts only if they bear it out."""
        return 0 if self.by_seed and self.by_seed.sign != self.by_image.sign else self.by_image.sign


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "mixed", "bad", "plain"]
    headline: str
    detail: str
    matches: tuple[Match, ...] = ()


def match(model: Candidate, rival: Candidate, split: str = "test", seeds: int = 1) -> Match:
    """On validation, if either was not tested."""
    if not (by_image := model.against(rival, split)):
        return match(model, rival, "val")
    ours, theirs = (m.seed_errors(seeds) if split == "test" else {} for m in (model, rival))
    differences = [ours[n] - theirs[n] for n in ours if n in theirs]
    by_seed = Difference.by_seed(differences) if len(differences) > 1 else None
    return Match(rival, SPLIT_NAMES[split], by_image, by_seed)


def verdict(contest: Contest) -> Verdict:
    """It chooses no model, so it may use the test split, which the choice has not flattered."""
    if not contest.models:
        return Verdict("bad", "No trial completed", "There is nothing to compare.")
    if not contest.by_error:
        return Verdict("bad", "No trial meets the constraints", unmet_constraints(contest.sweep.search))
    model, seeds = contest.hdcnn or contest.by_error[0], contest.sweep.search.seeds
    matches = tuple(match(model, rival, seeds=seeds) for rival in contest.rivals(model))
    split: str = "val" if model.error("test") is None else "test"
    error = contest.sweep.search.metrics[f"{split}_{model.kind}"].phrase(model.error(split) or 0)
    if model.is_flat or not matches:
        detail = "No HD-CNN completed within the constraints, so this sweep does not show whether one helps."
        if not any(trial.settings.hierarchy for trial in contest.trials):
            detail = "Every trial is a flat net, so this sweep does not show whether HD-CNN helps."
        return Verdict("plain", f"The most accurate is {model.name}, with {error}", detail, matches)

    def those(sign: int, last: str = "and") -> str:
        names = [m.rival.name for m in matches if m.sign == sign]
        return formats.listing([n if n.startswith(("flat", "variant")) else f"the {n}" for n in names], last)

    relations = {-1: "beats", 0: "is within noise of", 1: "loses to"}
    findings = [f"{relation} {those(sign)}" for sign, relation in relations.items() if those(sign)]
    detail = f"The most accurate HD-CNN, {model.name}, has {error}. It {', and '.join(findings)}."
    detail += _price(model)
    if those(1):
        return Verdict("bad", "HD-CNN does not help here: a flat net is more accurate", detail, matches)
    if not matches[0].sign:
        headline = "HD-CNN does not measurably help here: it is within noise of its base net"
        return Verdict("bad", headline, detail, matches)
    if those(0):
        headline = "HD-CNN beats its base net, but a flat net does as well, within noise"
        return Verdict("mixed", headline, detail, matches)
    if len(matches) == 1:
        detail += " Its further training alone may explain the gain: add controls: [equal_compute] to tell."
        return Verdict("mixed", "HD-CNN beats its base net, and has met no other flat net", detail, matches)
    if (share := _control_training(model, matches)) < EQUAL_COMPUTE:
        detail += (
            f" The equal-compute net was matched to another trial, and had only {share:.0%} of its training."
        )
        return Verdict("mixed", "HD-CNN beats every flat rival, but was trained for longer", detail, matches)
    return Verdict("good", "HD-CNN helps: it beats its base net and every flat rival", detail, matches)


def _control_training(model: Candidate, matches: Sequence[Match]) -> float:
    """As a part of the model's. Controls follow the search's best trial, which may not be this one."""
    control = next((m.rival for m in matches if m.rival.name == CONTROLS["equal_compute"]), model)
    ours, theirs = model.metric("train_flops"), control.metric("train_flops")
    return theirs / ours if ours and theirs else 1


def _price(model: Candidate) -> str:
    costs = [(model.metric(cost), model.base.metric(cost)) for cost in ("flops", "model_bytes")]
    ratios = [formats.times(ours / base) for ours, base in costs if ours and base]
    return (
        " It takes {} the operations of its base net, and is {} the size.".format(*ratios) if ratios else ""
    )
