import pytest

from hdcnn_core.errors import InputError
from sweeps.config.sweep_file import BUILT_IN, load_sweep
from sweeps.studies.hdcnn.pipeline import schedule

FILE = """\
# γ and β
base: {epochs: 3, lr: 1e-3}
space:
  hierarchy.K: [2, 3]
  pq: [null, {s: 2, k: 8}]
"""


@pytest.fixture
def load(tmp_path):
    def load(content, *overrides):
        path = tmp_path / "mine.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_sweep(path, overrides)

    return load


def test_a_file_gives_its_name_its_numbers_and_a_grid(load):
    sweep = load(FILE)
    assert (sweep.name, sweep.sampler, sweep.budget) == ("mine", "grid", 4)
    settings = sweep.settings({"hierarchy.K": 3, "pq": {"s": 2, "k": 8}})
    assert (settings.base.lr, settings.hierarchy.K, settings.pq.k) == (0.001, 3, 8)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_sweeps_load(name):
    assert load_sweep(name).name == name


@pytest.mark.parametrize(
    "content",
    [
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.replace("\n", "\r\n"),
        "---\n" + FILE.rstrip(),
        FILE.replace("γ and β", "café – 2×").encode("cp1252"),
    ],
    ids=["BOM", "UTF-16", "CRLF", "marker", "Windows"],
)
def test_files_as_editors_save_them(load, content):
    assert load(content) == load(FILE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("hierarchy: {gama: 2}", "hierarchy.gama: no such field; did you mean hierarchy.gamma?"),
        ("hierarchy: {k: 2}", "hierarchy.k: no such field; did you mean hierarchy.K?"),
        ("model: {head: 4096x256}", "model.head: '4096x256' is not allowed; give the widths"),
        (
            "model: {head: [99999]}",
            "model.head: 99999 is not allowed; it must be less than or equal to 16384",
        ),
        ("study: fc\nhierarchy: {K: 3}", "hierarchy: an fc study trains flat nets"),
        ("study: fc\nsearch: {sampler: grid}", "space.model.head: a grid needs a list of heads"),
        ("study: fc\nmodel: {head: [8]}\nsearch: {sampler: greedy}", "greedy chooses the head"),
        ("study: fc\nsearch: {sampler: greedy, trials: 5}", "search.trials: greedy ends by itself"),
        ("study: fc\nsearch: {sampler: screen, objectives: [flops]}", "screen drops trials by val_error"),
        ("study: fc\nsearch: {early_stopping: true, constraints: {params: 9}}", "drops trials by val_error"),
        ("study: fc\nspace: {seed: {low: 0, high: 999}}\nsearch: {sampler: greedy}", "1,000 searches"),
        ("search: {sampler: greedy}", "set study: fc"),
        ("search: {per: [backbone]}", "search.per: backbone: no such field; did you mean model.backbone?"),
        ("space: {base.lr: {low: 0.1, high: 1}}\nsearch: {per: base.lr}", "list its values"),
        ("space: {study: [fc, hdcnn]}", "space.study: a sweep is one study"),
        ("space: {model.head: {low: 16, high: 64, step: 8}}", "takes a list, not a range"),
        ("study: fc\nspace: {model: [{}, {head: [12]}]}", "only some of its values give a head"),
        ("serach: {}", "serach: no such field; did you mean search?"),
        ("epochs: 3", "epochs: no such field; did you mean base.epochs or fine.epochs or finetune.epochs?"),
        ("base.epochs: 3", "write base: {epochs: ...}"),
        ("space: {gating.betta: [1]}", "space.gating.betta: no such field; did you mean gating.beta?"),
        ("space: {hierachy.K: [2]}", "did you mean hierarchy.K?"),
        ("base: {epochs: 1}\nbase: {lr: 1}", 'line 2: duplicate key "base"; keep one'),
        ("space:\n  pq.k: [2]\n  pq.k: [3]", 'line 3: duplicate key "pq.k"'),
        ("pq: {s: 2, k: 257}", "pq.k: 257 is not allowed; it must be less than or equal to 256"),
        ("space: {pq: [null, {s: 2, k: 300}]}", "pq.k: 300 is not allowed"),
        ("pq: {s: 2}\nspace: {pq.k: {low: 2, high: 300}}", "pq.k: 300 is not allowed"),
        ("pq: {s: 2}", "pq.k: is missing"),
        ("hierarchy: {K: true}", "hierarchy.K: True is not allowed; give a number"),
        ("hierarchy: {K: 2.5}", "hierarchy.K: 2.5 is not allowed"),
        ("hierarchy: {K: [2, 3]}", "sweep it as space.hierarchy.K"),
        ("pq: {s:2,k:16}", "put a space after each colon"),
        ("data: {classes: cat}", "a count, or a list of names"),
        ("base: {epochs: 1, iterations: 5}", "keep one of the two"),
        ("space: {fine.epochs: [1, 2], fine.iterations: [5]}", "keep one of the two"),
        ("gating: {beta: None}", "write null"),
        ("base: {lr: .nan}", "base.lr: nan is not allowed"),
        ("base:\n  lr: 0,01", "base.lr: '0,01' is not allowed; write a decimal with a point"),
        ("fine:", "fine: null is not allowed"),
        ("finetune: {lamda: 1}", "finetune.lamda: no such field; did you mean finetune.lambda?"),
        ("finetune: {lambda: -1}", "finetune.lambda: -1 is not allowed"),
        ("finetune: {epochs: 1, iterations: 5}", "keep one of the two"),
        ("pq: {}", "pq.s: is missing"),
        ("pq: {layers: {conv2: {s: 2}}}", "as in {conv3: {s: 3, k: 64}}"),
        ("pq: {layers: {conv2: {s: 2, k: 300}}}", "less than or equal to 256"),
        ("hierarchy: {groups: [cat, dog]}", "as in {pets: [cat, dog]"),
        ("model: {pretrained: weights.pth}", "the path of a .safetensors file"),
        ("model: {backbone: resnet18}", "timm/NAME"),
        ("score: {views: 5}", "1, 2, 10 or 'dense'"),
        ("base: {decay_at: [100000]}", "base.decay_at: 100000 is not allowed"),
        ("controls: [equal-compute]", "'equal_compute'"),
        ("model: {width: 5}\ncontrols: [double_width]", "model.width of at most 4"),
        ("variants: [a, b]", "as in {no-consistency"),
        (
            "variants: {a: {gating.betta: 1}}",
            "variants.a.gating.betta: no such field; did you mean gating.beta?",
        ),
        ("variants: {a: {gating.beta: -1}}", "variants.a.gating.beta: -1 is not allowed"),
        ("variants: {a: {pq.k: 4}}\nspace: {pq: [{s: 2, k: 8}, null]}", "variants.a.pq.s: is missing"),
        ("variants: {a: {data.per_class: 4}}", "compared on one data set"),
        ("variants: {a/b: {}}", "variants: 'a/b' is not allowed"),
        ("variants: {base: {}}\ncontrols: base", "a control has this name"),
        ("model: {backbone: NIN}", "did you mean nin?"),
        ("name: ../up", "name: '../up' is not allowed"),
        ("name: 2027-01-01", "put it in quotes"),
        (
            "search: {objectives: [accuracy]}",
            "search.objectives: 'accuracy' is not allowed; it must be 'val_error'",
        ),
        ("search: {objectives: [test_error]}", "search.objectives: 'test_error' is not allowed"),
        ("search: {constraints: {size: 1e6}}", "search.constraints: 'size' is not allowed"),
        ("search: {constraints: [flops < 1e6]}", "{field: value}"),
        ("space: {gating.beta: []}", "space.gating.beta: the list is empty"),
        ("space: {hierarchy: {K: [2]}}", "under a name like hierarchy.K"),
        ("space: {gating.beta: {low: 1, hi: 2}}", "space.gating.beta.hi: no such field; did you mean high?"),
        ("space: {gating.beta: {low: 2, high: 1}}", "low must be below high"),
        ("space: {hierarchy.K: {low: 2, high: 8, step: 1.5}}", "step must be one too"),
        ("space: {gating.beta: {low: 1, high: 2}}\nsearch: {sampler: grid}", "a grid needs a step"),
        ("space: {seed: {low: 0, high: 1e6}}\nsearch: {sampler: grid}", "the limit is 10,000"),
        ("space: {pq: [null], pq.k: [2]}", "space.pq already sweeps it"),
        ("base:\n\tlr: 1", "line 2"),
        ("", "holds no fields"),
        (b"\x89PNG\x00\x01", "UTF-8"),
    ],
)
def test_a_mistake_names_its_field_and_remedy(load, content, message):
    with pytest.raises(InputError) as refusal:
        load(content)
    assert message in str(refusal.value)


def test_overrides_set_pin_and_sweep(load):
    sweep = load(
        FILE, "base.lr=5e-2", "hierarchy.K=4", "space.gating.beta=[1,null]", "pq=[null]", "name=2027"
    )
    assert sweep.name == "2027"
    assert list(sweep.space.points()) == [{"pq": None, "gating.beta": beta} for beta in (1, None)]
    settings = sweep.settings({})
    assert (settings.base.lr, settings.base.epochs, settings.hierarchy.K) == (0.05, 3, 4)
    assert load(FILE, "base.iterations=7").settings({}).base.iterations == 7
    assert load("base: {iterations: 7}", "base.epochs=2").settings({}).base.iterations is None
    assert load(FILE, "hierarchy={gamma: 2}").budget == 4
    assert load(FILE, "data.source=a: b #1").settings({}).data.source == "a: b #1"


@pytest.mark.parametrize(
    ("override", "message"),
    [("pq.k=4", "varies pq as a whole"), ("base.lr", "KEY=VALUE"), ("base.l=1", "base.lr")],
)
def test_a_bad_override_is_refused(load, override, message):
    with pytest.raises(InputError, match=message):
        load(FILE, override)


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ("gating.beta: [1, 1.0, 1e0, 2]", [1, 2]),
        ("gating.beta: {low: 0.1, high: 0.4, step: 0.1}", [0.1, 0.2, 0.3, 0.4]),
        ("hierarchy.K: {low: 2, high: 9, step: 3}", [2, 5, 8]),
        ("hierarchy.K: {low: 2, high: 4, log: true}", [2, 3, 4]),
        ("hierarchy.K: 3", [3]),
    ],
)
def test_a_dimension_has_each_value_once_and_knows_it_again(load, entry, values):
    sweep = load(f"space:\n  {entry}")
    points = list(sweep.space.points())
    assert [value for point in points for value in point.values()] == values
    assert [found for point in points for found in sweep.points_of(sweep.settings(point))] == points


def test_a_swept_section_keeps_the_fixed_fields_beside_it(load):
    sweep = load("base: {lr: 0.5}\nspace: {base: [{epochs: 1}, {epochs: 2}]}")
    assert [(s.base.lr, s.base.epochs) for s in map(sweep.settings, sweep.space.points())] == [
        (0.5, 1),
        (0.5, 2),
    ]


def test_a_recipe_fills_in_only_what_the_file_leaves_out(load):
    sweep = load("recipe: paper\nfine: {epochs: 3}\nspace: {model.backbone: [nin, vgg16], base: [{lr: 0.5}]}")
    nin, vgg = map(sweep.settings, sweep.space.points())
    assert (nin.base.iterations, nin.base.batch_size, nin.base.lr) == (130_000, 100, 0.5)
    assert (vgg.base.iterations, vgg.base.batch_size, vgg.base.lr) == (370_000, 256, 0.5)
    assert (nin.fine.epochs, nin.fine.iterations, nin.fine.optimizer) == (3, None, "sgd")
    assert (nin.finetune.consistency, nin.model.zca, vgg.finetune, vgg.augment.scale) == (20, True, None, 2)
    assert [*sweep.points_of(nin), *sweep.points_of(vgg)] == list(sweep.space.points())
    assert load("recipe: paper\nfinetune: null").settings({}).finetune is None
    assert load("model: {backbone: timm/resnet18}").settings({}).finetune is None


def test_a_variant_is_laid_over_a_point_and_its_length_replaces_the_files(load):
    sweep = load("base: {iterations: 9}\nspace: {seed: [1, 2]}\nvariants: {short: {base.epochs: 2}}")
    short = sweep.settings({"seed": 2}, "short")
    assert (short.seed, short.base.epochs, short.base.iterations) == (2, 2, None)


def test_an_override_replaces_a_whole_hierarchy(load):
    sweep = load("hierarchy: {groups: {a: [x, y], b: [z]}}", "hierarchy.groups={c: [z, 1], d: [y]}")
    assert sweep.settings({}).hierarchy.groups == (("1", "z"), ("y",))


def test_sgd_does_not_take_muons_rate_and_decay(load):
    sweep = load("space: {base.optimizer: [muon, sgd]}")
    muon, sgd = map(sweep.settings, sweep.space.points())
    assert (sgd.base.lr, sgd.base.weight_decay, sgd.fine) == (0.2, 0.0005, muon.fine)


def test_sections_that_agree_under_one_recipe_stay_apart_under_another(load):
    sweep = load("space: {recipe: [fast, paper], base: [{}, {optimizer: muon}]}")
    assert [sweep.settings(point).base.optimizer for point in sweep.space.points()] == [
        "muon",
        "muon",
        "sgd",
        "muon",
    ]


def test_the_fc_papers_recipe_is_its_schedule_in_both_studies(load):
    cnn1, cnn3, other = map(
        (sweep := load("study: fc\nrecipe: paper\nspace: {model.backbone: [cnn1, cnn3, nin]}")).settings,
        sweep.space.only(["model.backbone"]).points(),
    )
    paper = schedule(cnn1.base, has_head=True)
    assert (paper.epochs, paper.batch_size, paper.nesterov, paper.fan_in) == (250, 128, True, None)
    rates = [paper.rate((epoch + 0.5) / 250) for epoch in range(250)]
    assert rates == pytest.approx([0.1 / 2 ** (epoch // 20) for epoch in range(250)])
    assert (cnn1.model.dropout, cnn3.model.dropout, other.base, other.finetune) == (0.4, 0.5, cnn3.base, None)
    hdcnn = load("recipe: paper\nmodel: {backbone: cnn1}").settings({})
    assert (hdcnn.model, hdcnn.augment, hdcnn.base) == (cnn1.model, cnn1.augment, cnn1.base)


@pytest.mark.parametrize(
    ("content", "sampler", "per"),
    [
        ("space: {model.backbone: [cnn1, cnn2], seed: [1, 2]}", "screen", ("model.backbone",)),
        (
            "space: {data: [{classes: 2}, {classes: 3}]}\nsearch: {per: [data.source, seed]}",
            "screen",
            ("data",),
        ),
        (
            "space: {data.classes: [2, 3]}\nsearch: {objectives: [val_error, params]}",
            "greedy",
            ("data.classes",),
        ),
        ("search: {trials: 9}", "tpe", ()),
        ("space: {model.head: [null, 64, [64, 16]], data.classes: [2, 3]}\nsearch: {per: []}", "grid", ()),
    ],
)
def test_an_fc_study_gets_a_sampler_and_a_search_for_each_pair(load, content, sampler, per):
    sweep = load(f"study: fc\n{content}")
    assert (sweep.sampler, sweep.per) == (sampler, per)


def test_overrides_set_a_head_and_a_field_that_a_swept_section_leaves_out():
    assert load_sweep("quickstart-fc", ["model.head=[[], [32]]"]).budget == 8
    sweep = load_sweep("quickstart-fc", ["model.head=[64, 16]", "data.source=mine"])
    assert {(s.model.head, s.data.source) for s in map(sweep.settings, sweep.space.points())} == {
        ((64, 16), "mine")
    }
