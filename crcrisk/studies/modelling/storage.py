"""Convert a fitted predictor to text and back, so that it can pass between assets."""

import json
from base64 import b64decode, b64encode

from crcrisk.errors import CrcriskError
from crcrisk.studies.modelling.model import RiskModel
from crcrisk.studies.modelling.model_file import parse_model, serialize_model
from crcrisk.studies.modelling.predictor import Predictor
from crcrisk.studies.modelling.terms import Factor, Input

_TRUSTED_PACKAGES = ("sklearn.", "numpy.", "scipy.sparse.", "functools.partial")


def serialize_predictor(predictor: Predictor) -> str:
    """Return a model file for an equation, and JSON that embeds a skops archive for a classifier.

    The archive can contain participants' values, so the text must never be exported.
    """
    if isinstance(predictor, RiskModel):
        return serialize_model(predictor)
    from skops.io import dumps

    from crcrisk.studies.modelling.classifiers import ClassifierPredictor

    if not isinstance(predictor, ClassifierPredictor):
        raise TypeError(f"{type(predictor).__name__} is not a fitted predictor.")
    fields = {
        "skops": b64encode(dumps([predictor.members, predictor.scaler])).decode(),
        "inputs": [source.model_dump() for source in predictor.inputs],
        "columns": [[factor.model_dump() for factor in column] for column in predictor.columns],
        "control_weight": predictor.control_weight,
        "base": predictor.base and serialize_predictor(predictor.base),
    }
    return json.dumps(fields)


def deserialize_predictor(text: str) -> Predictor:
    """Invert `serialize_predictor`."""
    fields = json.loads(text)
    if "skops" not in fields:
        return parse_model(text)
    from skops.io import get_untrusted_types, loads

    from crcrisk.studies.modelling.classifiers import ClassifierPredictor

    archive = b64decode(fields["skops"])
    type_names = get_untrusted_types(data=archive)
    if rejected := [name for name in type_names if not name.startswith(_TRUSTED_PACKAGES)]:
        raise CrcriskError(f"A stored model holds the type {rejected[0]}, which is not allowed.")
    members, scaler = loads(archive, trusted=type_names)
    return ClassifierPredictor(
        tuple(map(Input.model_validate, fields["inputs"])),
        tuple(tuple(map(Factor.model_validate, column)) for column in fields["columns"]),
        members,
        fields["control_weight"],
        scaler,
        deserialize_predictor(fields["base"]) if fields["base"] else None,
    )
