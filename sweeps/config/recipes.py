"""Fills in what a sweep file leaves out, from its recipe."""

import copy
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import RootModel
from ruamel.yaml import YAML

from hdcnn_core.errors import InputError
from sweeps.config.last_run import data_versions, last_run
from sweeps.config.settings import LENGTHS, TRAINED, Settings
from sweeps.dotted import assign, lookup
from sweeps.engine.files import Folder
from sweeps.engine.study import Study

Tree = dict[str, Any]
Recipes = dict[str, dict[str, Tree]]

RECIPES: Recipes = YAML(typ="safe", pure=True).load(Path(__file__).parents[1] / "recipes.yaml")
PIN = "recipes.json"
ADDED = ("adamw", "pretrained adamw", "frozen", "partly frozen", "warm start")
"""The entries of `fast` for settings that release 0.7 lacked. They change no trial of an earlier sweep."""
PRETRAINED_UP_TO_0_7: Tree = {
    "base": {"epochs": 4, "lr": 0.001, "classifier_boost": 30},
    "fine": {"epochs": 1, "lr": 0.0005},
    "finetune": {"lr": 0.0001},
}


def with_defaults(written: Tree, plain: Settings, recipes: Recipes, study: Study) -> Tree:
    """Return `written` with the study's and the recipe's defaults. `plain` is what it means without them."""
    recipe = recipes.get(f"{plain.recipe} {plain.study}", recipes[plain.recipe])
    defaults: Tree = dict(study.defaults)
    pretrained = bool(plain.model.weights)
    flat = written.get("hierarchy", defaults.get("hierarchy", {})) is None
    names = ("any", plain.model.backbone, *["pretrained"] * pretrained, *["flat"] * flat)
    blocks = plain.model.frozen
    frozen = recipe.get("frozen" if blocks == "all" else "partly frozen", {}) if blocks else {}
    for entry in (*(recipe.get(name, {}) for name in names), frozen):
        for section, fields in entry.items():
            defaults = assign(defaults, section, fields)
    for section in TRAINED:
        training = getattr(plain, section)
        if training and training.optimizer != frozen.get(section, {}).get("optimizer"):
            name = f"pretrained {training.optimizer}" if pretrained else training.optimizer
            if fields := recipe.get(name, {}).get(section):
                defaults = assign(defaults, section, fields)
    for section, fields in recipe.get("warm start", {}).items() if plain.base.warm_start else ():
        defaults = assign(defaults, section, fields)
    if not defaults.pop("finetunes", False) and "finetune" not in written:
        defaults.pop("finetune", None)
    for section, fields in written.items():
        defaults = overlay(defaults, section, fields)
    return defaults


def overlay(tree: Tree, name: str, value: Any) -> Tree:
    """Like `assign`, but epochs replace iterations, and iterations replace epochs."""
    return assign(without_length(tree, name, value), name, value)


def without_length(tree: Tree, name: str, value: Any) -> Tree:
    """Return the tree without the section's old length, if this value sets a new one."""
    section, _, field = name.partition(".")
    given = {field: value} if field else value
    if isinstance(given, dict) and isinstance(tree.get(section), dict) and any(map(given.get, LENGTHS)):
        return tree | {section: {key: old for key, old in tree[section].items() if key not in LENGTHS}}
    return tree


def pinned_recipes(sweep: Folder) -> Recipes:
    """Return and save the defaults that a sweep began with, so that its trials survive an upgrade."""
    recipes = stored_recipes(sweep) or RECIPES
    sweep.save(PIN, RootModel[Recipes](recipes))
    return recipes


def stored_recipes(sweep: Folder) -> Recipes | None:
    """Return the defaults that a sweep began with, or None if it has not begun. It writes nothing."""
    if pinned := sweep.load(PIN, RootModel[Recipes]):
        recipes = RECIPES | pinned.root
    elif last := last_run(sweep):
        recipes = RECIPES | last.recipes
    elif versions := data_versions(sweep):
        recipes = _reconstructed(min(versions), _trained_by_0_7(sweep))
    else:
        return None
    added = {name: entry for name, entry in RECIPES["fast"].items() if name in ADDED}
    return recipes | {"fast": added | recipes["fast"]}


def _reconstructed(data_version: int, trained_by_0_7: bool) -> Recipes:
    """Return the recipes of the releases that had this `data.version`, where 0 stands for release 0.1."""
    if data_version > 1 and not trained_by_0_7:
        return RECIPES
    earlier = copy.deepcopy(RECIPES)
    del earlier["fast"]["flat"], earlier["fast"]["any"]["base"]["calibrate"]
    earlier["fast"]["pretrained"] = copy.deepcopy(PRETRAINED_UP_TO_0_7)
    if data_version > 1:
        return earlier
    for recipe in earlier.values():
        for entry in recipe.values():
            entry.pop("data", None)
    return earlier if data_version else earlier | {"fast": {}}  # 0.1 had only the defaults of `Settings`


def _trained_by_0_7(sweep: Folder) -> bool:
    """True if release 0.7 or an earlier one wrote any of the records. Later ones write `calibrate`."""
    trials = sweep / "trials"
    for name in trials.names():
        with suppress(InputError):  # whatever needs this record reports it
            record = trials.load(name, RootModel[Tree])
            if record and lookup(record.root, "settings.base.calibrate") is None:
                return True
    return False
