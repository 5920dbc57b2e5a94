"""The `sample-size` command."""

from math import ceil
from typing import Annotated, Literal

import typer

import crcrisk
from crcrisk.cli.options import JsonOption
from crcrisk.display import print_json, print_table

_DEVELOPMENT, _TIME_TO_EVENT, _VALIDATION = "Development", "Time to event", "Validation"


def _declare_option(text: str, panel: str | None = None) -> object:
    return typer.Option(help=text, rich_help_panel=panel)


def run_command(
    purpose: Annotated[
        Literal["development", "validation"],
        typer.Argument(help="Whether the sample will fit a model or validate one."),
    ] = "development",
    prevalence: Annotated[
        float | None, _declare_option("The expected fraction with a binary outcome.")
    ] = None,
    auc: Annotated[float | None, _declare_option("The anticipated AUC.")] = None,
    parameters: Annotated[
        int | None,
        _declare_option("Candidate parameters, with dummy and spline terms.", _DEVELOPMENT),
    ] = None,
    cox_snell_r2: Annotated[
        float | None, _declare_option("The anticipated R2, in place of --auc.", _DEVELOPMENT)
    ] = None,
    nagelkerke_r2: Annotated[
        float | None, _declare_option("In place of --auc. Default: 0.15.", _DEVELOPMENT)
    ] = None,
    shrinkage: Annotated[
        float | None,
        _declare_option("The minimum expected calibration slope. Default: 0.9.", _DEVELOPMENT),
    ] = None,
    event_rate: Annotated[
        float | None,
        _declare_option("Outcomes per unit of time, in place of --prevalence.", _TIME_TO_EVENT),
    ] = None,
    mean_follow_up: Annotated[
        float | None, _declare_option("The mean follow-up, in the same unit.", _TIME_TO_EVENT)
    ] = None,
    horizon: Annotated[
        float | None, _declare_option("The time at which risk is predicted.", _TIME_TO_EVENT)
    ] = None,
    threshold: Annotated[
        float | None, _declare_option("A risk at which to estimate net benefit.", _VALIDATION)
    ] = None,
    observed_expected_width: Annotated[
        float | None, _declare_option("Width of the O/E interval. Default: 0.2.", _VALIDATION)
    ] = None,
    slope_width: Annotated[
        float | None, _declare_option("Width of the slope's interval. Default: 0.2.", _VALIDATION)
    ] = None,
    auc_width: Annotated[
        float | None, _declare_option("Width of the AUC's interval. Default: 0.1.", _VALIDATION)
    ] = None,
    net_benefit_width: Annotated[
        float | None,
        _declare_option("Width for net benefit over prevalence. Default: 0.2.", _VALIDATION),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Calculate Riley's minimum sample size for developing or validating a model.

    Development needs --parameters, and --prevalence or the time-to-event options. Validation
    needs --prevalence and --auc. Use planned values, not those of the fit that they justify.
    """
    size = crcrisk.sample_size(
        purpose,
        parameters=parameters,
        prevalence=prevalence,
        auc=auc,
        cox_snell_r2=cox_snell_r2,
        nagelkerke_r2=nagelkerke_r2,
        shrinkage=shrinkage,
        event_rate=event_rate,
        mean_follow_up=mean_follow_up,
        horizon=horizon,
        threshold=threshold,
        observed_expected_width=observed_expected_width,
        slope_width=slope_width,
        auc_width=auc_width,
        net_benefit_width=net_benefit_width,
    )
    if as_json:
        print_json({"n": size.n, "events": size.events, **size._asdict()})
        return
    print(f"Minimum sample size for {purpose}: {size.n:,} people, {ceil(size.events):,} events.\n")
    print_table(["criterion", "people"], size.criteria.items())
    if purpose == "development":
        is_default = (auc, cox_snell_r2, nagelkerke_r2) == (None, None, None)
        source = ", from the default Nagelkerke R2 of 0.15" if is_default else ""
        print(f"\nAnticipated Cox-Snell R2: {size.cox_snell_r2:.3g}{source}.")
