"""The outcome of each node's latest run, from which staleness and its cause are derived."""

from dataclasses import asdict, dataclass, field

from crcrisk.engine.model.digest import compute_digest
from crcrisk.engine.storage.fingerprints import Fingerprint
from crcrisk.engine.storage.store import Store


@dataclass(frozen=True)
class NodeState:
    fingerprint: Fingerprint | None = None
    """The fingerprint with which the node was last materialized."""
    checks: list[str] = field(default_factory=list)
    """The fingerprints of the checks that ran with it."""
    error: str | None = None
    """The redacted error message, if the latest attempt failed."""


def format_state_key(node_name: str) -> str:
    return f"state-{compute_digest(node_name)}"


def read_node_state(store: Store, node_name: str) -> NodeState:
    fields = store.read_cache(format_state_key(node_name)) or {}
    fingerprint = fields.pop("fingerprint", None)
    return NodeState(Fingerprint(**fingerprint) if fingerprint else None, **fields)


def write_node_state(store: Store, node_name: str, state: NodeState) -> None:
    store.write_cache(format_state_key(node_name), asdict(state))
