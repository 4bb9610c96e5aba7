import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from hdcnn_core.errors import InputError
from sweeps.commands.schema import schema
from sweeps.config.file_model import SweepFile, trial_fields
from sweeps.config.registry import study_named
from sweeps.config.sweep import Sweep
from sweeps.config.sweep_file import BUILT_IN

ROOT = Path(__file__).parents[2]
SCHEMA = schema()
SHORTHANDS = [
    "{search: {objectives: flops, per: seed}, controls: base}",
    "{search: {early_stopping: true}}",
    "{study: fc, search: {early_stopping: asha}}",
    "{search: {budget: 1h30m, constraints: {model_bytes: 6e5}}, resources: {base: {workers: 2}}}",
    "{search: {budget: 2 Hours 5 min}, resources: {default: {gpus: 0.5, cpus: 2}, fine: null}}",
    "{search: {budget: 90.5}, resources: null}",
    "{model: {head: 256, init: he, pretrained: false}, data: {classes: [1, 2], group: false}}",
    "{model: {head: null}, finetune: {}, hierarchy: null, controls: null, variants: null}",
    "{hierarchy: {groups: {pets: [cat, dog], birds: [hen, 7]}}}",
    "{hierarchy: {groups: cifar100}, pq: {layers: {conv3: {s: 3, k: 64}, cccp5: null}}}",
    "{space: {hierarchy.K: 3, base.lr: {low: 1e-3, high: 1, log: true}, score.views: [1, dense]}}",
    "{space: {model.head: [[], [256], 64], finetune: [null, {lambda: 0}], gating.beta: {low: 1, high: 2}}}",
    "{variants: {a: {finetune.lambda: 0, gating: {beta: null}}}}",
]
MISTAKES = [
    "{bse: {}}",
    "{base: {epochs: 0}}",
    "{ensemble: 17}",
    "{base.epochs: 3}",
    "{space: {hierarchy.k: [2]}}",
    "{space: {hierarchy.K: [two]}}",
    "{space: {hierarchy.K: []}}",
    "{space: {base.optimizer: {low: 1, high: 2}}}",
    "{variants: {a: {data.size: 8}}}",
    "{variants: {a: {finetune.lambda: -1}}}",
    "{controls: equal}",
    "{search: {budget: 0}}",
    "{search: {budget: 2 weeks}}",
    "{resources: {hierarchy: {}}}",
    "{resources: {base: {gpus: 2}}}",
]


def parsed(text):
    return YAML(typ="safe", pure=True).load(text)


def faults(raw):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(raw)]


def test_it_is_a_schema_that_completes_every_dotted_name():
    Draft7Validator.check_schema(SCHEMA)
    assert list(SCHEMA["properties"]["space"]["properties"]) == trial_fields(study_named("hdcnn"))
    assert "finetune.lambda" in SCHEMA["properties"]["variants"]["additionalProperties"]["properties"]


def test_it_accepts_the_built_in_sweeps_and_those_in_the_docs():
    pages = (page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    blocks = [parsed(block) for page in pages for block in re.findall(r"(?s)```yaml\n(.*?)```", page)]
    shown = [block for block in blocks if isinstance(block, dict) and block.keys() & SweepFile.model_fields]
    assert shown
    for raw in (*shown, *(parsed(path.read_text()) for path in BUILT_IN.values())):
        assert not faults(raw), raw


@pytest.mark.parametrize("text", SHORTHANDS)
def test_it_accepts_what_a_run_accepts(text):
    Sweep.parse({"name": "a"} | parsed(text))
    assert not faults(parsed(text))


@pytest.mark.parametrize("text", MISTAKES)
def test_it_marks_what_a_run_refuses(text):
    with pytest.raises(InputError):
        Sweep.parse({"name": "a"} | parsed(text))
    assert faults(parsed(text))
