"""The `[spark]` section of `crcrisk.toml`."""

from crcrisk.config import ConfigModel


class SparkSettings(ConfigModel):
    """For the Spark engine. Executors need crcrisk, and must see the project and its files."""

    master: str = "local[*]"
    """Spark's master, or a Spark Connect address that starts with sc://."""
    config: dict[str, str | int | bool] = {}  # noqa: RUF012
    """Spark's own settings, such as { "spark.executor.memory" = "8g" }."""
    tables: dict[str, str] = {}  # noqa: RUF012
    """Inputs that are Spark tables, as { "data/gp_clinical.parquet" = "app1.gp_clinical" }.

    Spark keeps a copy of the table at that path, which the other settings then name.
    """
