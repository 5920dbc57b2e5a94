"""A short hash that is stable across processes and machines."""

import hashlib
import json


def compute_digest(*values: object) -> str:
    """Hash the JSON form of `values`. Values that JSON lacks are converted with `str`."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]
