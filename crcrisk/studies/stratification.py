"""The `[stratification]` table of a time-to-event study."""

from typing import Self

from pydantic import Field, model_validator

from crcrisk.config import ConfigModel


class Stratification(ConfigModel):
    """Risk-stratified screening: risk by percentile, starting ages and yield per invitation."""

    marker: str | None = None
    """The numeric column whose percentiles define the bands. If it is not set or has no values,
    the bands are percentiles of the final model's risk at `reference_age`."""
    age: str = "age"
    """The column with the age in years at the index date. It defines the age-only policy."""
    sex: str | None = "sex"
    """The column by whose values starting ages and population rates are also given."""
    reference_age: int = 50
    """A band starts at the age at which it reaches the mean risk at this age."""
    pool_sexes: bool = True
    """Whether that mean risk is over everyone, or within each sex."""
    min_age: int = Field(default=40, ge=0)
    """The first starting age that is tried."""
    max_age: int = 70
    """The last starting age that is tried."""
    population_rates: str | None = None
    """A table of incidence and mortality by age, relative to the project directory. It defines
    the model `final_recalibrated`."""

    @model_validator(mode="after")
    def _validate_ages(self) -> Self:
        if not self.min_age <= self.reference_age <= self.max_age:
            raise ValueError("`reference_age` must be between `min_age` and `max_age`")
        return self
