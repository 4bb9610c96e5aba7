"""A sweep with steps goes from cheap to expensive, within its budget."""

import random
from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.errors import InputError
from sweeps.commands.status import status
from sweeps.config.steps import changed
from sweeps.config.sweep import Sweep
from sweeps.config.sweep_file import load_sweep
from sweeps.engine.home import Home
from sweeps.plan.trial_costs import TrialCosts
from sweeps.search.budget import Cost, share_in
from sweeps.sources.data import open_subsets
from tests.sweeps.frozen.conftest import write_digits
from tests.sweeps.inline import built, dry_run, open_run, run_inline

LDA = {"base.optimizer": "lda"}
ADAMW = {"optimizer": "adamw", "epochs": 2, "batch_size": 16}
SCRATCH = {
    "short": [{"model.backbone": "tiny", "base.epochs": 1}],
    "longer": [{"base.epochs": n} for n in (9, 6, 3)],
}


@dataclass
class Prices:
    """A clock on which each trial takes a stated time, so that no test depends on the machine's."""

    stored: object
    workers: int = 1
    before: set = field(default_factory=set)

    def __post_init__(self):
        self.before = set(self.stored.records.trials)

    @property
    def elapsed(self):
        new = (trial for key, trial in self.stored.records.trials.items() if key not in self.before)
        return sum(1 if trial.record.outcome.screened_out else self.price(trial.point) for trial in new)

    def cost(self, suggestion, alone=True):
        return Cost(1 if suggestion.screening else self.price(suggestion.point), 5)

    @staticmethod
    def price(point):
        if point.get("model.frozen") == -1:
            return 500
        return 1 if "base.shrinkage" in point else point.get("model.size") or 10 * point["base.epochs"]


@pytest.fixture
def stepped(pretrained, photos):
    def sweep(budget=None, **lines):
        backbones = [{"model": pretrained | {"size": size, "frozen": True}} | LDA for size in (96, 64, 32)]
        usual = {
            "backbone": backbones,
            "head": [{"base.shrinkage": 0.01}, {"base.shrinkage": 0.9}],
            "unfreeze": [{"model.frozen": -1, "base": ADAMW | {"warm_start": True}}],
        }
        search = {"budget": budget, "screening": {"images": 24}}
        content = {"data": {"source": str(photos)}, "hierarchy": None, "search": search}
        return Sweep.parse({"name": "small", **content, "steps": {"pretrained": usual} | lines})

    return sweep


def trained(results, name):
    return [row[name] for row in results.trials if row["state"] == "complete"]


@pytest.mark.slow
def test_it_skips_what_does_not_fit_and_a_larger_budget_goes_on(tmp_path, stepped):
    first = run_inline(stepped(90), tmp_path, clock=Prices, reported=True)
    assert {row["model.size"] for row in first.trials} == {64, 32}
    assert sorted(trained(first, "base.shrinkage")) == [0.01, 0.3, 0.9]
    assert (len(set(trained(first, "model.size"))), set(trained(first, "model.frozen"))) == (1, {"all"})
    assert (first.problems, status("small", home=tmp_path).state) == ([], "finished")
    assert "validated on 3 folds; trained again" in first.recommendation.details[-1]
    assert len(first.study.trials) == len(first.trials)
    assert not open_run(stepped(90), tmp_path, clock=Prices).has_work

    second = run_inline(stepped(1000), tmp_path, clock=Prices)
    assert second.trials[0]["val_error"] == first.trials[0]["val_error"]
    assert (96 in [row["model.size"] for row in second.trials], -1 in trained(second, "model.frozen")) == (
        True,
        True,
    )


@pytest.mark.slow
def test_a_budget_in_which_nothing_fits_still_gives_the_cheapest_model(tmp_path, stepped):
    results = run_inline(stepped(1), tmp_path, clock=Prices)
    assert [(row["model.size"], row["test_error"] is None) for row in results.trials] == [(32, False)]


@pytest.mark.slow
def test_only_the_longest_training_that_fits_is_run(tmp_path, stepped):
    results = run_inline(
        stepped(85 + 30, pretrained=None, scratch=SCRATCH | {"longer": SCRATCH["longer"][1:]}),
        tmp_path,
        clock=Prices,
    )
    assert trained(results, "base.epochs") == [1, 6]


@pytest.mark.slow
def test_after_a_few_new_images_it_trains_only_its_earlier_best(tmp_path, stepped, photos):
    first = run_inline(stepped(90), tmp_path, clock=Prices)
    write_digits(photos, 1, [0, 1], start=30)
    second = run_inline(stepped(90), tmp_path, clock=Prices)
    [row] = second.trials
    assert all(row[name] == first.recommended[name] for name in first.swept)
    assert second.stages["features"].images == 2


@pytest.mark.slow
@pytest.mark.parametrize("change", ["edit", "interruption"])
def test_a_spent_budget_never_trades_the_winner_for_the_cheapest_model(tmp_path, stepped, photos, change):
    first = run_inline(sweep := stepped(110, scratch=SCRATCH), tmp_path, clock=Prices)
    if change == "edit":
        sweep = Sweep.parse(sweep.written | {"seed": 1})
    else:
        write_digits(photos, 1, [0, 1], start=30)
        open_run(sweep, tmp_path, clock=Prices).close(0, KeyboardInterrupt())
    second = run_inline(sweep, tmp_path, clock=Prices)
    assert second.recommended["model.backbone"] == first.recommended["model.backbone"] != "tiny"
    run_inline(
        Sweep.parse(sweep.written | {"search": sweep.written["search"] | {"budget": 20}}),
        tmp_path,
        clock=Prices,
    )
    assert status("small", home=tmp_path).state == "finished"


@pytest.mark.slow
def test_the_next_backbone_is_trained_when_the_best_breaks_a_constraint(tmp_path, stepped):
    written = stepped().written
    sweep = Sweep.parse(written | {"search": written["search"] | {"constraints": {"flops": 4e6}}})
    assert run_inline(sweep, tmp_path, clock=Prices).recommended["model.size"] == 32


@pytest.mark.slow
def test_a_failed_ranking_is_tried_again_and_its_winner_is_trained(tmp_path, stepped):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sweeps.engine.feature_index.FeatureIndex.add", lambda *_: 1 / 0)
        run_inline(sweep := stepped(400, scratch={"short": SCRATCH["short"]}), tmp_path, clock=Prices)
    assert run_inline(sweep, tmp_path, clock=Prices).recommended["model.frozen"] == "all"


@pytest.mark.slow
def test_other_images_get_a_whole_search(tmp_path, stepped, photos):
    run_inline(stepped(90), tmp_path, clock=Prices)
    write_digits(photos, 100, [5, 6, 7])
    assert len(trained(run_inline(stepped(90), tmp_path, clock=Prices), "trial")) == 3


@pytest.mark.slow
def test_a_backbone_that_cannot_be_downloaded_is_left_out(tmp_path, stepped, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    absent = {
        "backbone": [{"model": {"backbone": "timm/test_vit.r160_in1k", "frozen": True, "size": 32}} | LDA]
    }
    run = open_run(sweep := stepped(pretrained=absent, scratch={"short": SCRATCH["short"]}), tmp_path)
    assert "could not be downloaded" in run.sources.backbones["timm/test_vit.r160_in1k", True].cause
    results = run_inline(sweep, tmp_path)
    assert ([row["model.backbone"] for row in results.trials], results.problems) == (["tiny"], [])
    assert not open_run(sweep, tmp_path).has_work


@pytest.mark.slow
def test_real_costs_leave_out_what_is_stored_and_a_plan_keeps_to_the_budget(tmp_path, stepped):
    from sweeps.engine.sampler import Suggestion

    sweep, home = stepped(), Home.open(tmp_path)
    assert len(dry_run(stepped(1), home).trials) == 1 < len(dry_run(sweep, home).trials)
    large, _, small = map(Suggestion, sweep.space.lines[0][0])

    def costs():
        return TrialCosts(open_run(sweep, tmp_path).stored, open_subsets(sweep, home), 0)

    assert costs().cost(large).trial > costs().cost(small).trial > 0.5
    results = run_inline(sweep, tmp_path)
    assert {"rank", "folds", "refit"} <= built(results).keys()
    assert costs().cost(Suggestion(costs().stored.leaderboard.recommended.point)).trial < 0.2


STEPS = {
    "first": [{"model.backbone": "tiny"}, {"model": {"backbone": "nin", "width": 0.5}}],
    "second": [{"base.lr": 0.1}, {"base": {"optimizer": "sgd"}}, {"hierarchy": {"K": 3}}],
    "third": [{"base.lr": 0.2, "model.width": 2}, {"hierarchy": None}],
}


@given(st.randoms(use_true_random=False))
def test_any_path_through_the_steps_is_found_again_from_its_settings(rng):
    sweep = Sweep.parse({"name": "a", "steps": {"line": STEPS}})
    first, *later = sweep.space.lines[0]
    point = rng.choice(first)
    for step in later:
        point = changed(point, rng.choice([{}, *step]))
    assert point in sweep.points_of(sweep.settings(point))
    other = Sweep.parse({"name": "a", "model": {"backbone": "tiny"}, "base": {"lr": 0.3}}).settings({})
    assert not list(sweep.points_of(other.model_copy(update={"folds": "auto"})))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("space.seed=[0, 1]", "cannot have both"),
        ("search.sampler=tpe", "search.sampler: steps decide"),
        ("model.backbone=vgg16", "steps set it"),
        ("study=fc", "a space of its own"),
        ("steps.line=null", "none has a candidate"),
        ("steps.line.second=[{data.size: 8}]", "steps.line.second.data.size: all steps must agree"),
        ("steps.line.second=[{base.lrr: 1}]", "steps.line.second.base.lrr: no such field"),
        ("steps.line.second=[{base.lr: -1}]", "steps.line.second.base.lr"),
        ("steps.line.second=[{}]", "a candidate is empty"),
        ("steps.line=[1]", "give lines of steps"),
        ("folds=3", "search.folds"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_sweep({"name": "a", "steps": {"line": {"first": STEPS["first"]}}}, [override])


@pytest.mark.parametrize("kept", [0, 0.5, 0.99, 1])
def test_sketches_tell_the_share_of_unchanged_images(kept):
    hashes = random.Random(0).sample(range(2**48), 20_000)
    old, start = hashes[:10_000], round(10_000 * (1 - kept))
    new = hashes[start : start + 10_000]
    assert share_in(sorted(new)[:64], sorted(old)[:64]) == pytest.approx(kept, abs=0.15 * (0 < kept < 1))
