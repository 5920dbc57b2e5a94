import pytest

from tests.integration.engine.conftest import built_project, root

__all__ = ["built_project", "root"]


@pytest.fixture(autouse=True)
def limit_jvm_compilation(monkeypatch):
    """On short jobs, the optimizing compiler and the parallel collector cost more than they save."""
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
