"""The JSON Schema of a sweep file, for editors. It is made from the settings, so it cannot fall behind."""

from copy import deepcopy
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from hdcnn_core.backbones import BACKBONES
from sweeps.commands.catalogue import DATA_SETS
from sweeps.config.file_model import file_model, trial_fields
from sweeps.config.registry import STUDIES, study_named
from sweeps.config.settings import RESAMPLING, Range
from sweeps.config.validation import FORMS, field_names
from sweeps.dotted import within

EXTRA_KEYWORDS: dict[str, dict[str, Any]] = {
    "model.backbone": {"examples": [*BACKBONES, "timm/resnet18.a1_in1k"]},
    "study": {"examples": list(STUDIES)},
    "data.source": {"examples": list(DATA_SETS)},
    "search.budget": {
        "description": "Give the time after which no more trials start, such as 90s, 30m, 1h30m or 2d.",
        "exclusiveMinimum": 0,
        "pattern": r"^(\d+| *(\d+(\.\d+)? *[smhdSMHD][A-Za-z]* *)+)$",
    },
    "resources.default.gpus": {"description": "Give a worker's GPUs: 0, 1, or a fraction.", "maximum": 1},
}
"""What the settings' types do not say. Every section of `resources` has the same definition."""
DEFINITIONS = "#/definitions/"
"""Editors know draft 7 best."""
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class _AsWritten(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Pydantic leaves a bound that follows a validator under its own name."""
        return {BOUNDS.get(name, name): value for name, value in super().generate_inner(schema).items()}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """A validator that runs first may take shorthands. What it refuses is reported only by a run."""
        plain = super().function_before_schema(schema)
        if "json_schema_input_schema" in schema:
            return plain
        match schema["function"]["function"].__name__:
            case "_no_flag":
                return plain
            case "as_list":
                return {"anyOf": [plain, plain["items"]]}
        return {"anyOf": [plain, {}]}

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """Defaults depend on the recipe."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema() -> dict[str, Any]:
    """Return the JSON Schema of a sweep file, as `hdsweep list --schema` prints it."""
    study = study_named("fc")  # it takes all that the HD-CNN study does
    model, swept = file_model(study), trial_fields(study)
    _, found = models_json_schema(
        [(model, "validation"), (Range, "validation")],
        ref_template=DEFINITIONS + "{model}",
        schema_generator=_AsWritten,
    )
    definitions = found["$defs"]
    file: dict[str, Any] = definitions.pop("SweepFile")
    fields = {name: _field(file, name, definitions) for name in field_names(model) if name not in RESAMPLING}
    for name, form in FORMS.items():
        fields[name]["description"] = f"Give {form}."
    for name, keywords in EXTRA_KEYWORDS.items():
        fields[name] |= deepcopy(keywords)

    def dotted(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "additionalProperties": False}

    changes = dotted({name: fields[name] for name in swept if not within(name, "data")})
    file["properties"] |= {
        "params": {"type": "object", "description": "Give the settings of your own study."},
        "space": {"patternProperties": {r"^params(\.|$)": {}}}
        | dotted({name: _swept(fields[name]) for name in swept}),
        "variants": {"type": ["object", "null"], "additionalProperties": changes},
        "steps": _named(_named({"type": ["array", "null"], "items": changes})),
    }
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "An hdsweep sweep file"}
    del file["required"]  # the name is the file's unless it is given
    return file | heading | {"definitions": definitions}


def _named(entry: dict[str, Any]) -> dict[str, Any]:
    return {"type": ["object", "null"], "additionalProperties": entry}


def _options(field: dict[str, Any]) -> list[dict[str, Any]]:
    return [inner for option in field["anyOf"] for inner in _options(option)] if "anyOf" in field else [field]


def _field(section: dict[str, Any], name: str, definitions: dict[str, Any]) -> dict[str, Any]:
    first, _, rest = name.partition(".")
    field: dict[str, Any] = section["properties"][first]
    if not rest:
        return field
    [reference] = (option["$ref"] for option in _options(field) if "$ref" in option)
    return _field(definitions[reference.removeprefix(DEFINITIONS)], rest, definitions)


def _swept(field: dict[str, Any]) -> dict[str, Any]:
    """Return a field's schema in `space`: a list of values, a single scalar, or for a number a range."""
    forms = [
        {"type": "array", "items": field, "minItems": 1},
        {"allOf": [field], "not": {"type": ["array", "object"]}},
    ]
    if any(option.get("type") in ("number", "integer") for option in _options(field)):
        forms.append({"$ref": f"{DEFINITIONS}Range"})
    return {"anyOf": forms}
