"""A dry run is checked against what a real run then builds."""

import shutil
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.backbones import Architecture
from hdcnn_core.compression import components as compression
from hdcnn_core.errors import InfeasibleError, InputError
from hdcnn_core.models.nets import BaseNet, count_flops, count_parameters
from sweeps.config.settings import PQ, Compression
from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.engine.store import stage_of
from sweeps.plan import paces, remarks, timeline
from sweeps.plan.dry_run import Simulator
from sweeps.plan.dry_runner import Missing
from sweeps.plan.misses import Change, misses
from sweeps.sources.data import open_subsets
from sweeps.stages.shared import guesses, probes
from sweeps.stages.shared.net_profile import profile
from sweeps.stages.shared.net_stage import TrainingStage
from sweeps.stages.shared.tasks import Arithmetic
from tests.samples import write_data_set
from tests.sweeps.inline import SMALL, InlineRunner, built, dry_run, manifests, open_run, run_inline, small

pytestmark = pytest.mark.slow

FIELDS = {
    "hierarchy": {"groups": [list("01234"), list("56789")]},
    "finetune": {"iterations": 2, "batch_size": 16},
    "space": {"pq": [None, {"s": 2, "k": 8}], "gating.beta": [1, None]},
    "search": {"seeds": 2, "finalists": 4},
    "variants": {"two": {"hierarchy": None, "ensemble": 2}},
    "controls": ["equal_compute"],
}
LEARNED = {"name": "learned", "hierarchy": {"K": 3, "gamma": 5}}


def to_build(rehearsal):
    return Counter(map(stage_of, rehearsal.missing))


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def explained(sweep, home):
    rehearsal = dry_run(sweep, Home.open(home))
    return {miss.stage: miss.changes for miss in misses(rehearsal.missing.values(), rehearsal.store)}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("finished")
    run_inline(small(**LEARNED), home)
    return home


@pytest.fixture
def home(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "home")


@pytest.mark.parametrize(
    "fields",
    [
        {
            "model": {"backbone": "tiny", "zca": True},
            "hierarchy": {"groups": [list("012"), list("3456789")], "gamma": 0.1},
        },
        {"study": "fc", "space": {"model.head": [[], [16]]}, "search": {"sampler": "screen"}},
        FIELDS | {"search": {}, "controls": None, "space": {"pq": [{"s": 2, "k": 8}]}},
    ],
    ids=["zca", "fc", "finetuned"],
)
def test_each_stages_estimate_has_the_costs_and_the_size_of_what_it_builds(tmp_path, fields):
    run = open_run(small(**fields), tmp_path)
    runner, checked = (
        Simulator(run.sweep, open_subsets(run.sweep, run.stored.home), run.stored.home, "cpu").runner,
        set(),
    )
    inline = InlineRunner(run.store)

    def compare(requests):
        artifacts = inline(requests)
        for request, made in zip(requests, artifacts, strict=True):
            estimate = request.stage.estimate(runner.context(request.inputs))
            assert made.result.keys() <= estimate.result.keys()
            for name in made.result.keys() & {"params", "flops", "bytes", "layers"}:
                assert estimate.result[name] == made.result[name], (made.key, name)
            assert len(estimate.result.get("errors", {})) >= len(made.result.get("errors", {}))
            assert estimate.parts.keys() == made.parts.keys()
            assert estimate.size == pytest.approx(made.size, rel=0.05, abs=3000), made.key  # and a header
            if isinstance(request.stage, TrainingStage):
                assert estimate.images == made.images
            checked.add(runner.note(made).key)
        return artifacts

    while proposal := run.propose():
        run.complete(proposal, proposal.job.run(compare))
    run.finalizer.run(compare, at_once=1)
    results = run.close(0)
    assert (results.problems, [row["cause"] for row in results.trials]) == ([], [None] * len(results.trials))
    assert len(checked) >= 8


def test_it_foresees_the_stages_their_images_and_their_files(tmp_path):
    planned = dry_run(small(**FIELDS), Home.open(tmp_path))
    assert not contents(tmp_path)
    results = run_inline(small(**FIELDS), tmp_path)
    assert to_build(planned) == built(results)
    assert len(planned.trials) == len(planned.to_run) == len(results.trials)
    for stage in ("data", "base", "fine", "finetune", "compress", "outputs"):
        guessed = [m.artifact for key, m in planned.missing.items() if stage_of(key) == stage]
        sizes = [
            sum(file.size for made in some for file in (made, *made.parts.values()))
            for some in (guessed, manifests(tmp_path, stage))
        ]
        assert sizes[0] == pytest.approx(sizes[1], rel=0.15), stage  # a file has a header too
        if stage in ("data", "base", "fine", "finetune"):
            assert sum(made.images for made in guessed) == results.stages[stage].images
    again = dry_run(small(**FIELDS), Home.open(tmp_path))
    assert (again.missing, again.to_run, again.finalizing) == ({}, set(), False)


def test_a_stored_base_net_gives_the_true_groups_and_nothing_is_pinned(home):
    before = contents(home)
    planned = dry_run(
        sweep := small(name="other", space={"hierarchy.K": [3, 4], "hierarchy.gamma": [5]}), Home.open(home)
    )
    assert contents(home) == before
    assert not any("groups" in line for line in remarks.assumptions(planned))
    really = built(run_inline(sweep, home))
    assert all(to_build(planned)[stage] == really[stage] for stage in ("hierarchy", "fine"))
    assert to_build(planned)["outputs"] - really["outputs"] in (0, 1)  # the base net may be recommended
    assert "base" not in to_build(planned)


def test_a_sweeps_own_pins_and_recipe_decide_what_it_reuses(home):
    shutil.rmtree(home / "store" / "manifests")
    more = LEARNED | {"space": {"gating.beta": [None, 2]}}
    assert "base" not in to_build(dry_run(small(**more), Home.open(home)))
    assert "base" in to_build(dry_run(small(**more | {"name": "new"}), Home.open(home)))
    (home / "sweeps" / "learned" / "recipes.json").write_text('{"fast": {}}')
    assert "base" in to_build(dry_run(small(**more), Home.open(home)))


@pytest.mark.parametrize(
    ("fields", "stage", "change"),
    [
        ({"base": SMALL["base"] | {"lr": 0.5}}, "base", Change("base.lr", 0.016, 0.5)),
        ({"augment": {"cutout": 0.5}}, "base", Change("augment.cutout", 0, 0.5)),
        ({"model": {"backbone": "tiny", "width": 2}}, "base", Change("model.width", 1, 2)),
        ({"fine": SMALL["fine"] | {"epochs": 2}}, "fine", Change("fine.epochs", 1, 2)),
        ({"hierarchy": {"K": 2, "gamma": 5}}, "hierarchy", Change("hierarchy.K", 3, 2)),
        ({"gating": {"beta": 2}}, "score", Change("gating.beta", None, 2)),
        ({"score": {"views": 10}}, "outputs", Change("score.views", 1, 5)),
        ({"data": {"source": "digits", "per_class": 30}}, "data", Change("data.per_class", 40, 30)),
    ],
)
def test_it_names_the_field_that_made_a_stage_miss(finished, fields, stage, change):
    assert explained(small(**LEARNED | fields), finished)[stage] == [change]


def test_a_stage_that_has_lost_its_file_misses_by_no_field(home):
    (home / "store" / "files" / manifests(home, "base")[0].digest).unlink()
    assert explained(small(**LEARNED | {"gating": {"beta": 2}}), home) == {"base": []}


def test_it_warns_of_a_range_only_where_it_defeats_sharing(tmp_path):
    span = {"low": 0.01, "high": 0.1}
    planned = dry_run(
        small(space={"base.lr": span, "gating.beta": span}, search={"trials": 7}), Home.open(tmp_path)
    )
    [warning] = remarks.warnings(planned)
    assert warning.startswith("space.base.lr is a range, so each trial trains its own base net")
    assert to_build(planned)["base"] == 7
    assert any("tpe" in line for line in remarks.assumptions(planned))


def test_it_warns_of_a_range_though_the_first_trial_is_flat(tmp_path):
    space = {"hierarchy": [None, {"K": 2}], "base.lr": {"low": 0.01, "high": 0.1}}
    [warning] = remarks.warnings(dry_run(small(space=space, search={"trials": 2}), Home.open(tmp_path)))
    assert warning.startswith("space.base.lr is a range")


@pytest.mark.parametrize(
    ("resources", "said"),
    [
        (None, False),
        ({"default": {"cpus": 1}}, False),
        ({"default": {"workers": 2}}, True),
        ({"fine": {}}, True),
    ],
)
def test_it_says_when_it_has_simplified_the_resources(tmp_path, resources, said):
    assumed = remarks.assumptions(dry_run(small(resources=resources), Home.open(tmp_path)))
    assert any("resources.default" in line for line in assumed) == said


def test_timing_runs_no_script_of_the_current_folder(tmp_path, monkeypatch):
    [stage, *_] = (m for m in dry_run(small(), Home.open(tmp_path)).missing.values() if m.work)
    (tmp_path / "copy.py").write_text("raise SystemExit('it ran')")
    monkeypatch.chdir(tmp_path)
    assert not paces.measure(stage.work[:1], paces.Workers(1, 1, "cpu")).failures


def test_it_foresees_what_cannot_be_built(tmp_path):
    space = {"model.backbone": ["tiny", "imagenet_nin"], "pq": [None, {"s": 2, "k": 256}]}
    planned = dry_run(small(space=space), Home.open(tmp_path))
    assert Counter(t.record.outcome.state for t in planned.trials if not t.record.variant) == {
        "complete": 1,
        "infeasible": 3,
    }
    assert len(list(remarks.warnings(planned))) == 2


@pytest.mark.parametrize(("sampler", "nets"), [("greedy", 6), ("screen", 2)])
def test_a_search_for_a_head_takes_two_rounds(tmp_path, sampler, nets):
    sweep = small(study="fc", search={"sampler": sampler, "max_width": 64})
    planned = dry_run(sweep, Home.open(tmp_path))
    assert [t.point["model.head"] for t in planned.trials] == [[], [10], [16], [32], [64], [64, 64]]
    assert to_build(planned)["base"] == nets


def test_data_that_a_run_would_refuse_is_refused(tmp_path):
    source = write_data_set(tmp_path / "data", train=2)
    with pytest.raises(InputError, match="has 2 distinct image"):
        dry_run(Sweep.parse(SMALL | {"data": {"source": str(source)}}), Home.open(tmp_path))


@given(
    st.sampled_from(["tiny", "cnn3"]),
    st.lists(st.integers(4, 40), max_size=2),
    st.none() | st.integers(0, 6),
    st.none() | st.builds(PQ, s=st.integers(1, 40), k=st.integers(1, 6)),
    st.builds(Compression, delta=st.booleans(), shared_centres=st.booleans(), int8=st.booleans()),
)
def test_the_arithmetic_agrees_with_a_net_that_is_built(backbone, head, shared, pq, options):
    model = Architecture(backbone, True, 0, 0.0625, tuple(head))
    try:
        net = BaseNet(model, 7, (8, 8)).eval()
        net.cut(shared)
        state = compression.compress(
            net.rear.state_dict(), net, pq and (pq.s, pq.k), {}, **dict(options), seed=0
        )
    except InfeasibleError:
        with pytest.raises(InfeasibleError):
            profile(model, shared, (8, 8)).quantized(pq, options)
        return
    found = profile(model, shared, (8, 8))
    assert found.whole(7).params == count_parameters(net)
    assert found.whole(7).flops == count_flops(net, torch.zeros(1, 3, 8, 8))
    assert found.component(7).bytes - found.quantized(pq, options)[1] == sum(t.nbytes for t in state.values())


@given(st.integers(2, 8), st.floats(0.1, 50), st.floats(1, 4), st.none() | st.integers(20, 40))
def test_guessed_groups_keep_their_classes_and_grow_with_gamma(K, gamma, factor, max_size):
    own = [list(range(k, 40, K)) for k in range(K)]
    less, more = (guesses.grown(own, g, max_size) for g in (gamma, gamma * factor))
    for first, second, third in zip(own, less, more, strict=True):
        assert set(first) <= set(second) <= set(third)
        assert len(third) <= (max_size or 40)
    if not max_size:
        assert sum(map(len, less)) == pytest.approx(
            40 * (1 + (K - 1) * guesses.chance_of_reaching(K, gamma)), abs=K
        )


def test_each_kind_of_task_can_be_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "SECONDS", 0.01)
    monkeypatch.setattr(paces, "SECONDS", 1e9)
    sweeps = [small(**FIELDS), small(study="fc", search={"max_width": 16})]
    stages = [stage for s in sweeps for stage in dry_run(s, Home.open(tmp_path)).missing.values()]
    work = [item for stage in stages for item in stage.work]
    found = paces.time_tasks(list(paces.by_importance(work)), tmp_path / "scratch")
    assert not found.failures
    assert {family[0] for family in found.timed} == {
        "base",
        "fine",
        "finetune",
        "screen",
        "pass",
        "quantisation",
    }
    assert found.timed.keys() == {task.family for task, _ in work}


def test_every_kind_of_work_that_matters_is_timed_before_any_is_timed_twice(tmp_path):
    stages = dry_run(small(**FIELDS), Home.open(tmp_path)).missing.values()
    tasks = [task for stage in stages for task, _ in stage.work]
    loads = {(task.family, task.load): task for task in tasks}.values()
    work = [(task, (1e12 if task.family[0] == "pass" else 3e10) / task.load) for task in loads]
    order = [task.family for task in paces.by_importance(work)]
    assert len(order) > len(set(order)) == len(set(order[: len(set(order))]))


def test_a_pace_is_interpolated_between_timed_loads_and_in_proportion_beyond():
    known = paces.Paces("", {"arithmetic": {10: 2, 30: 3}})
    assert [known.seconds(Arithmetic(load)) for load in (5, 10, 20, 60)] == [1, 2, 2.5, 6]
    assert paces.Paces("", {"other": {10: 2}}).seconds(Arithmetic(50)) == 10


def test_workers_share_only_what_does_not_wait():
    stages = {
        "base": Missing(None, None, "search", trials=1),
        **{f"fine{n}": Missing(None, None, "search", after=("base",), trials=n + 1) for n in range(4)},
        "control": Missing(None, None, "finalists"),
    }
    seconds = dict.fromkeys(stages, 100)
    assert [timeline.ends(stages, seconds, n)["control"] for n in (1, 2, 8)] == [600, 400, 300]
    ends = timeline.ends(stages, seconds, 1)
    assert [timeline.trials_within(budget, stages, ends) for budget in (1, 350, 1000)] == [1, 3, None]


def test_a_plan_says_how_many_trials_a_budget_leaves_out(tmp_path):
    sweep, home = small(space={"seed": [0, 1]}, search={"budget": 1}), Home.open(tmp_path)
    run = Simulator(sweep, open_subsets(sweep, home), home, "cpu").run(limit=1)
    assert any("1 trials not started" in line for line in remarks.assumptions(run))
