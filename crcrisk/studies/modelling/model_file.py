"""Read and write model files, which are JSON."""

import json
from pathlib import Path

from pydantic import ValidationError

from crcrisk.errors import CrcriskError
from crcrisk.studies.modelling.model import FORMAT_VERSION, RiskModel

_VERSION_2_MODEL_FIELDS = ("outcome", "horizon", "time_unit", "other_outcomes", "risk_table")


def serialize_model(model: RiskModel) -> str:
    """Return the file's text, labelled with the lowest format version that can express `model`."""
    needs_version_2 = any(getattr(model, field) for field in _VERSION_2_MODEL_FIELDS) or any(
        term.when or factor.knots or factor.interval
        for term in model.terms
        for factor in term.factors
    )
    versioned = model.model_copy(update={"format_version": 2}) if needs_version_2 else model
    return versioned.model_dump_json(indent=2, exclude_defaults=True) + "\n"


def parse_model(text: str | bytes, source: str = "The model") -> RiskModel:
    """Validate the JSON in `text`. Error messages begin with `source`."""
    try:
        fields = json.loads(text)
    except ValueError as error:
        location = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise CrcriskError(
            f"{source} is not valid JSON{location}. Give a model file, such as those in models/."
        ) from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise CrcriskError(
            f"{source} has format version {version}, and this crcrisk reads up to "
            f"{FORMAT_VERSION}. Upgrade crcrisk to use it."
        )
    try:
        return RiskModel.model_validate(fields)
    except ValidationError as error:
        problems = "".join(
            f"\n  {'.'.join(map(str, problem['loc'])) or 'model'}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        )
        raise CrcriskError(
            f"{source} is not a valid model file (see docs/reference/model-files.md):{problems}"
        ) from None


def read_model(path: Path) -> RiskModel:
    """Read the model file at `path`. The result's `predict(frame)` returns each row's risk."""
    path = Path(path)
    if path.is_dir() or not path.exists():  # is_file() would reject a pipe.
        raise CrcriskError(f"{path} is not a file. Give a model file, such as those in models/.")
    return parse_model(path.read_bytes(), str(path))
