"""The adenoma patients' colonoscopies and polyps, as tabular files."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from crcrisk.simulate import defaults
from crcrisk.simulate.population import draw_categories, get_dates, to_days
from crcrisk.simulate.surveillance_patients import draw_patients

# With the exclusions, the default biobank then gives a cohort of about 8,000.
_DEFAULT_PATIENT_COUNT = 10_350
_MIN_PATIENT_COUNT = 12
_EXAMS_PER_ENDOSCOPIST = 600
_PROXIMAL = {
    **{"caecum": 0.22, "ascending": 0.33, "hepatic_flexure": 0.1},
    **{"transverse": 0.29, "splenic_flexure": 0.06},
}
_DISTAL = {"descending": 0.2, "sigmoid": 0.5, "rectosigmoid": 0.05, "rectum": 0.25}
_POLYP_COLUMNS = [
    *("person_id", "exam_date", "size_mm", "site", "histology", "dysplasia"),
    *("pedunculated", "piecemeal"),
]


def write_exams(rng: np.random.Generator, people: pd.DataFrame, directory: Path) -> None:
    row_count = max(
        round(len(people) * _DEFAULT_PATIENT_COUNT / defaults.PERSON_COUNT), _MIN_PATIENT_COUNT
    )
    colonoscopies, polyps = simulate_exams(rng, draw_patients(rng, people, row_count), people)
    directory.mkdir(exist_ok=True)
    for name, table in (("colonoscopies", colonoscopies), ("polyps", polyps)):
        table.to_csv(directory / f"{name}.csv", index=False, float_format="%g")


def simulate_exams(
    rng: np.random.Generator, patients: pd.DataFrame, people: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the colonoscopies and polyps of `patients`, plus normal exams of other `people`."""
    baseline = patients.assign(exam_date=patients["index_date"])
    earlier = patients.assign(
        exam_date=get_dates(patients, "index_date")
        - to_days(rng.integers(400, 2500, len(patients)))
    )[patients["earlier_polyps"] != "unknown"]
    later = patients.assign(exam_date=patients["follow_up_date"])[patients["returns"]]
    non_patients = people[
        ~people["person_id"].isin(patients["person_id"]) & people["death_date"].isna()
    ]
    non_patients = non_patients.head(len(patients))
    clear = non_patients.assign(
        exam_date=rng.choice(get_dates(patients, "index_date"), len(non_patients))
    )
    polyps = pd.concat(
        [
            _draw_small_polyps(rng, earlier[earlier["earlier_polyps"] == "yes"], "hyperplastic"),
            _draw_baseline_adenomas(rng, baseline),
            _draw_small_polyps(rng, baseline[rng.random(len(baseline)) < 0.15], "hyperplastic"),
            _draw_small_polyps(rng, baseline[rng.random(len(baseline)) < 0.05], "sessile_serrated"),
            _draw_small_polyps(rng, baseline[baseline["malignant_baseline"]], "adenocarcinoma"),
            *_draw_follow_up_polyps(rng, later),
        ]
    )[_POLYP_COLUMNS]
    exam = ["person_id", "exam_date"]
    exams = pd.concat(item[exam] for item in (polyps, earlier, later, clear)).drop_duplicates()
    endoscopists = _assign_endoscopists(
        rng, np.arange(len(exams)) < len(polyps[exam].drop_duplicates())
    )
    exams = exams.assign(endoscopist_id=endoscopists)
    return exams.sort_values(exam), polyps.sort_values(exam, kind="stable")


def _draw_baseline_adenomas(rng: np.random.Generator, baseline: pd.DataFrame) -> pd.DataFrame:
    """Draw the adenomas of `baseline`. Each patient's first is the largest and most advanced."""
    rows = baseline.loc[baseline.index.repeat(baseline["adenoma_count"])]
    row_count, is_first = len(rows), ~rows.index.duplicated()
    largest, location = rows["largest_size_mm"].to_numpy(), rows["location"].to_numpy()
    proximal = (location == "proximal") | ((location == "proximal_and_distal") & ~is_first)
    sites = np.where(
        proximal,
        draw_categories(rng, _PROXIMAL, row_count),
        draw_categories(rng, _DISTAL, row_count),
    )
    villous = draw_categories(rng, {"tubulovillous": 0.8, "villous": 0.2}, row_count)
    histology = rows["histology"].replace("unknown", "adenoma").to_numpy()
    dysplasia = rows["dysplasia"].mask((rows["dysplasia"] == "high") & ~is_first, "low")
    # Some are found only when the exam is repeated, within the baseline's months.
    delay = rng.integers(14, 170, row_count) * (~is_first & (rng.random(row_count) < 0.06))
    return _draw_polyps(
        rng,
        rows.assign(exam_date=get_dates(rows, "exam_date") + to_days(delay)),
        np.where(is_first, largest, np.minimum(largest, rng.integers(2, 9, row_count))),
        np.where(histology == "villous", np.where(is_first, villous, "tubular"), histology),
        dysplasia.mask(dysplasia == "unknown").to_numpy(),
    ).assign(site=pd.Series(sites).mask(location == "unknown").to_numpy())


def _draw_follow_up_polyps(rng: np.random.Generator, later: pd.DataFrame) -> list[pd.DataFrame]:
    measured = later[~later["unmeasured_follow_up"]]
    cases = measured[measured["recurs"]]
    finding = draw_categories(
        rng, {"large": 0.6, "villous": 0.28, "high": 0.07, "cancer": 0.05}, len(cases)
    )
    small = rng.integers(4, 10, len(cases))
    advanced = _draw_polyps(
        rng,
        cases,
        np.where((finding == "large") | (finding == "cancer"), small + 6, small),
        np.select(
            [finding == "villous", finding == "cancer"],
            ["tubulovillous", "adenocarcinoma"],
            "tubular",
        ),
        np.where((finding == "high") | (finding == "cancer"), "high", "low"),
    )
    return [
        advanced,
        _draw_small_polyps(rng, measured[rng.random(len(measured)) < 0.35], "tubular"),
        _draw_small_polyps(rng, later[later["unmeasured_follow_up"]], "tubular").assign(
            size_mm=np.nan
        ),
    ]


def _draw_small_polyps(
    rng: np.random.Generator, exams: pd.DataFrame, histology: str
) -> pd.DataFrame:
    dysplasia = {"tubular": "low", "adenocarcinoma": "high"}.get(histology, "none")
    return _draw_polyps(rng, exams, rng.integers(2, 10, len(exams)), histology, dysplasia)


def _draw_polyps(
    rng: np.random.Generator,
    exams: pd.DataFrame,
    size_mm: ArrayLike,
    histology: ArrayLike,
    dysplasia: ArrayLike,
) -> pd.DataFrame:
    sizes = np.asarray(size_mm, dtype=float)
    stalked = rng.random(len(exams)) < np.where(sizes >= 10, 0.5, 0.1)
    return pd.DataFrame(
        {
            "person_id": exams["person_id"].to_numpy(),
            "exam_date": get_dates(exams, "exam_date"),
            "size_mm": sizes,
            "site": draw_categories(rng, _PROXIMAL | _DISTAL, len(exams)),
            "histology": histology,
            "dysplasia": dysplasia,
            "pedunculated": stalked,
            "piecemeal": ~stalked & (sizes >= 20) & (rng.random(len(exams)) < 0.7),
        }
    )


def _assign_endoscopists(rng: np.random.Generator, has_polyp: NDArray[np.bool_]) -> list[str]:
    """Assign exams by `has_polyp`, so detection rates differ with no true effect on recurrence."""
    number = max(2, len(has_polyp) // _EXAMS_PER_ENDOSCOPIST)
    detection_rate = rng.uniform(0.3, 0.7, number)
    with_polyp, without = (
        rng.choice(number, len(has_polyp), p=fraction / fraction.sum())
        for fraction in (detection_rate, 1 - detection_rate)
    )
    return [f"E{item + 1:03}" for item in np.where(has_polyp, with_polyp, without)]
