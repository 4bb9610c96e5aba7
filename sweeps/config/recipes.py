"""Fills in what a sweep file leaves out, from its recipe."""

from pathlib import Path
from typing import Any

from pydantic import RootModel
from ruamel.yaml import YAML

from sweeps.config.last_run import data_versions, last_run
from sweeps.config.settings import LENGTHS, TRAINED, Settings
from sweeps.dotted import assign
from sweeps.engine.files import Folder
from sweeps.engine.study import Study

Tree = dict[str, Any]
Recipes = dict[str, dict[str, Tree]]

RECIPES: Recipes = YAML(typ="safe", pure=True).load(Path(__file__).parents[1] / "recipes.yaml")
PIN = "recipes.json"


def with_defaults(written: Tree, plain: Settings, recipes: Recipes, study: Study) -> Tree:
    """Return `written` with the study's and the recipe's defaults. `plain` is what it means without them."""
    recipe = recipes.get(f"{plain.recipe} {plain.study}", recipes[plain.recipe])
    defaults: Tree = dict(study.defaults)
    pretrained = bool(plain.model.weights)
    for entry in ("any", plain.model.backbone, *["pretrained"] * pretrained):
        for section, fields in recipe.get(entry, {}).items():
            defaults = assign(defaults, section, fields)
    for section in TRAINED:
        if training := getattr(plain, section):
            entry = f"pretrained {training.optimizer}" if pretrained else training.optimizer
            if fields := recipe.get(entry, {}).get(section):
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
        return RECIPES | pinned.root
    if last := last_run(sweep):
        return RECIPES | last.recipes
    return _reconstructed(min(versions)) if (versions := data_versions(sweep)) else None


def _reconstructed(data_version: int) -> Recipes:
    """Return the recipes of the releases that had this `data.version`, where 0 stands for release 0.1."""
    if data_version > 1:
        return RECIPES
    earlier = {
        name: {
            key: {s: fields for s, fields in entry.items() if s != "data"} for key, entry in recipe.items()
        }
        for name, recipe in RECIPES.items()
    }
    return earlier if data_version else earlier | {"fast": {}}  # 0.1 had only the defaults of `Settings`
