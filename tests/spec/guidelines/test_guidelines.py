import itertools
import random

import pandas as pd
import pytest
from typer.testing import CliRunner

from crcrisk.api import guidelines
from crcrisk.api.guidelines import GUIDELINES, apply_guidelines, recommend_intervals
from crcrisk.cli.app import build_app
from crcrisk.errors import CrcriskError

FIELDS = ["size_mm", "site", "histology", "dysplasia", "pedunculated", "piecemeal"]


def make_polyp(histology, size, site, dysplasia, pedunculated=False, piecemeal=False):
    return [(size, site, histology, dysplasia, pedunculated, piecemeal)]


def make_ta(size, dysplasia="low", histology="tubular", **flags):
    return make_polyp(histology, size, "ascending", dysplasia, **flags)


def make_ssp(size, dysplasia="none", site="ascending", **flags):
    return make_polyp("sessile_serrated", size, site, dysplasia, **flags)


def make_hp(size, site="sigmoid", dysplasia="none", **flags):
    return make_polyp("hyperplastic", size, site, dysplasia, **flags)


def summarize_intervals(exams):
    """For each list of polyps, the four answers in short: months, or the action."""
    day = pd.Timestamp("2020-01-01")
    keys = pd.DataFrame({"person_id": map(str, range(len(exams))), "exam_date": day})
    rows = [(str(i), day, *each) for i, exam in enumerate(exams) for each in exam]
    actual = recommend_intervals(
        keys, pd.DataFrame(rows, columns=["person_id", "exam_date", *FIELDS])
    )
    words = {"no_surveillance": "screen", "not_specified": "gap", "undetermined": "?"}
    short = [
        words.get(action)
        or "check:" * (action == "site_check") + (f"{low}" if low == high else f"{low}-{high}")
        for action, low, high in zip(
            *actual.select(["action", "min_months", "max_months"]).to_pydict().values(), strict=True
        )
    ]
    return [short[i : i + 4] for i in range(0, len(short), 4)]


# The findings, then USMSTF 2012, USMSTF 2020, BSG 2020 and ESGE 2020.
CASES = {
    # The survey's vignettes (Boolchand et al., Ann Intern Med 2006).
    "one small sigmoid HP": (make_hp(4), "120 120 screen screen"),
    "one 6 mm TA": (make_ta(6), "60-120 84-120 screen screen"),
    "two 6 mm TAs": (make_ta(6) * 2, "60-120 84-120 screen screen"),
    "one 12 mm TVA": (make_ta(12, histology="tubulovillous"), "36 36 screen 36"),
    "one 12 mm TA with HGD": (make_ta(12, "high"), "36 36 screen 36"),
    "no polyp": ([], "120 120 screen screen"),
    # Adenomas.
    "one 6 mm TVA": (make_ta(6, histology="tubulovillous"), "36 36 screen screen"),
    "one 6 mm villous adenoma": (make_ta(6, histology="villous"), "36 36 screen screen"),
    "one 6 mm TA with HGD": (make_ta(6, "high"), "36 36 screen 36"),
    "one 9.9 mm TA": (make_ta(9.9), "60-120 84-120 screen screen"),
    "one 10 mm TA": (make_ta(10), "36 36 screen 36"),
    "three small TAs": (make_ta(4) * 3, "36 36-60 screen screen"),
    "four 9 mm TAs": (make_ta(9) * 4, "36 36-60 screen screen"),
    "five 4 mm TAs": (make_ta(4) * 5, "36 36 36 36"),
    "ten small TAs": (make_ta(4) * 10, "36 36 36 36"),
    "eleven small TAs": (make_ta(4) * 11, "0-35 12 36 36"),
    # Serrated polyps.
    "small proximal HP": (make_hp(4, "descending"), "gap 120 screen screen"),
    "twenty rectal HPs": (make_hp(5, "rectum") * 20, "120 120 screen screen"),
    "twenty-one rectal HPs": (make_hp(5, "rectum") * 21, "120 gap screen screen"),
    "five 6 mm rectal HPs": (make_hp(6, "rectum") * 5, "120 120 36 screen"),
    "one 10 mm HP": (make_hp(10), "gap 36-60 screen 36"),
    "two small SSPs": (make_ssp(9) * 2, "60 60-120 screen screen"),
    "three small SSPs": (make_ssp(5) * 3, "60 36-60 screen screen"),
    "four small SSPs": (make_ssp(5) * 4, "60 36-60 screen screen"),
    "five small SSPs": (make_ssp(5) * 5, "60 36 36 screen"),
    "ten small SSPs": (make_ssp(5) * 10, "60 36 36 screen"),
    "eleven small SSPs": (make_ssp(5) * 11, "60 gap 36 screen"),
    "one 10 mm SSP": (make_ssp(10), "36 36 screen 36"),
    "small SSP with dysplasia": (make_ssp(5, "low"), "36 36 screen 36"),
    "small TSA": (make_ta(5, "none", "traditional_serrated"), "36 36 screen screen"),
    "five proximal SSPs, two large": (make_ssp(10) * 2 + make_ssp(5) * 3, "12 36 36 36"),
    "five proximal SSPs, one large": (make_ssp(10) + make_ssp(5) * 4, "36 36 36 36"),
    "twenty-one HPs through the colon": (
        make_hp(3) * 20 + make_hp(3, "caecum"),
        "12 gap 36 screen",
    ),
    # Mixed findings.
    "10 mm TA and 5 mm rectal HP": (make_ta(10) + make_hp(5, "rectum"), "36 36 screen 36"),
    "10 mm TA and 5 mm sigmoid HP": (make_ta(10) + make_hp(5), "36 36 36 36"),
    "three TAs and two SSPs": (make_ta(5) * 3 + make_ssp(5) * 2, "36 36-60 36 screen"),
    "small TA and small SSP": (make_ta(5) + make_ssp(5), "60 60-120 screen screen"),
    "small TA and dysplastic SSP": (make_ta(5) + make_ssp(5, "low"), "36 36 36 36"),
    "small TA and proximal HP": (make_ta(5) + make_hp(3, "caecum"), "60-120 84-120 screen screen"),
    "a lipoma": (make_ta(12, "none", "other"), "120 120 screen screen"),
    "a cancer": (make_ta(12, None, "adenocarcinoma") + make_ta(4), "gap gap gap gap"),
    # Very large polyps.
    "20 mm piecemeal": (make_ta(20, piecemeal=True), "36 check:6 check:2-6 check:3-6"),
    "19 mm piecemeal": (make_ta(19, piecemeal=True), "36 36 screen 36"),
    "20 mm en bloc": (make_ta(20), "36 36 36 36"),
    "20 mm stalked": (make_ta(20, pedunculated=True), "36 36 screen 36"),
    "20 mm stalked, piecemeal": (
        make_ta(20, pedunculated=True, piecemeal=True),
        "36 check:6 screen check:3-6",
    ),
    "20 mm SSP piecemeal": (make_ssp(20, piecemeal=True), "36 check:6 check:2-6 check:3-6"),
    "20 mm HP piecemeal": (make_hp(20, piecemeal=True), "gap 36-60 check:2-6 check:3-6"),
    # Missing values.
    "TA of unknown size": (make_ta(None), "? ? ? ?"),
    "small TA of unknown grade": (make_ta(5, None), "? ? screen ?"),
    "large TA of unknown grade": (make_ta(12, None), "36 36 screen 36"),
    "small adenoma of unknown type": (make_ta(5, histology="adenoma"), "? ? screen screen"),
    "small HP with no word on dysplasia": (make_hp(3, dysplasia=None), "120 120 screen screen"),
    "large TA and HP of unknown site": (make_ta(12) + make_hp(3, None), "36 36 ? 36"),
    "large TA and a lost polyp": (make_ta(12) + make_ta(3, None, None), "36 36 ? 36"),
    "small TA, removal unknown": (make_ta(6, piecemeal=None), "60-120 84-120 screen screen"),
    "25 mm TA, removal unknown": (make_ta(25, piecemeal=None), "36 ? ? ?"),
}


@pytest.fixture(scope="module")
def case_answers():
    return dict(zip(CASES, summarize_intervals([exam for exam, _ in CASES.values()]), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_each_row_and_vignette(case, case_answers):
    assert case_answers[case] == CASES[case][1].split()


ADENOMAS = ["tubular", "tubulovillous"]
HISTOLOGIES = [*ADENOMAS, "hyperplastic", "sessile_serrated", "traditional_serrated", "other"]
# A value from each class that any rule can tell apart.
VALUES = [
    [3, 7, 12, 25],
    ["caecum", "sigmoid", "rectum"],
    HISTOLOGIES,
    ["none", "low", "high"],
    [False, True],
    [False, True],
]


def list_completions(each):
    choices = [values if v is None else [v] for v, values in zip(each, VALUES, strict=True)]
    if each[2] == "adenoma":
        choices[2] = ADENOMAS
    return [
        full
        for full in itertools.product(*choices)
        if not (full[2] == "hyperplastic" and each[3] is None and full[3] != "none")
    ]


def test_undetermined_exactly_where_filling_in_could_change_the_answer():
    rng = random.Random(1)
    exams = []
    while len(exams) < 700:
        # A plain background that sits just under some rule's count, then polyps with gaps.
        exam = rng.choice(
            [
                make_ta(4),
                make_ssp(4),
                make_hp(3),
                make_hp(3, "rectum"),
                make_hp(3, "caecum"),
                make_ssp(12),
            ]
        )
        exam = exam * rng.choice([0, 0, 0, 1, 1, 2, 3, 4, 9, 10, 19, 20])
        for _ in range(rng.choice([1, 1, 2, 3])):
            each = [rng.choice(values) if rng.random() > 0.25 else None for values in VALUES]
            exam = [*exam, (*each[:2], "adenoma" if rng.random() < 0.1 else each[2], *each[3:])]
        filled = list(itertools.islice(itertools.product(*map(list_completions, exam)), 150))
        if 1 < len(filled) < 150:
            exams.append((exam, filled))
    truths = iter(summarize_intervals([each for _, filled in exams for each in filled]))
    seen = set()
    for (exam, filled), actual in zip(
        exams, summarize_intervals([exam for exam, _ in exams]), strict=True
    ):
        possible = [set(column) for column in zip(*(next(truths) for _ in filled), strict=True)]
        assert not any("?" in each for each in possible)
        assert actual == [each.pop() if len(each) == 1 else "?" for each in possible], exam
        seen |= {(name, answer == "?") for name, answer in zip(GUIDELINES, actual, strict=True)}
    assert len(seen) == 8


def apply_to_text(tmp_path, text):
    (tmp_path / "polyps.csv").write_text(text)
    return apply_guidelines(tmp_path / "polyps.csv")


def test_the_command_writes_a_row_per_exam_and_guideline(tmp_path):
    source, out = tmp_path / "polyps.csv", tmp_path / "out.csv"
    source.write_text(
        "Polyps of 2019\n\nPatient ID;Exam Date;Size (mm);Site;Histology;Dysplasia\n"
        "b;01/02/2019;8 mm;cecum;TVA;LGD\nb;01/02/2019;1,2 cm;Sigmoid colon;HP;\n"
        "b;03/04/2022;;;no polyps;\n"
    )
    arguments = ["guidelines", str(source), "--out", str(out), "--date-order", "day-first"]
    assert CliRunner().invoke(build_app(["guidelines"]), arguments).exit_code == 0
    lines = out.read_text().replace('"', "").splitlines()
    assert lines[0] == "person_id,exam_date,guideline,action,min_months,max_months,rule"
    assert lines[2] == "b,2019-02-01,usmstf_2020,surveillance,36,36,advanced adenoma"
    assert lines[7] == "b,2022-04-03,bsg_2020,no_surveillance,,,no high-risk finding"
    assert len(lines) == 9


def test_an_exam_is_whole_however_the_rows_are_ordered_and_divided(tmp_path, monkeypatch):
    counts = {"e": 3, "b": 1, "d": 11, "a": 3, "c": 5}
    people = [person for turn in range(11) for person in counts if turn < counts[person]]
    rows = "".join(f"{person},2020-01-01,4,TA,low\n" for person in people)
    monkeypatch.setattr(guidelines, "_EXAMS_PER_BATCH", 2)
    actual = apply_to_text(tmp_path, f"person_id,exam_date,size_mm,histology,dysplasia\n{rows}")
    actual = actual[actual["guideline"] == "usmstf_2020"]
    assert list(actual["person_id"]) == list(counts)
    assert list(actual["max_months"]) == [60, 120, 12, 60, 36]


def test_sizes_in_centimetres(tmp_path):
    actual = apply_to_text(tmp_path, "person_id,exam_date,size_cm,histology\na,2020-01-01,1.0,TA\n")
    assert actual["rule"][0] == "advanced adenoma"


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("site", "spleen", "line 2, column 'site'.*caecum"),
        ("histology", "serrated", "not a known category"),
        ("size_mm", "5-12", "not a number"),
        ("size_mm", "999", "not a polyp's size"),
        ("size_mm", "-1", "not a polyp's size"),
        ("size", "0.8", "centimetres"),
        ("size", "2", "centimetres"),
        ("count", "3", "Give each polyp a row"),
        ("No. of polyps", "2-3", "Give each polyp a row"),
        ("excluded", "yes", "must not be loaded"),
    ],
)
def test_what_could_be_misread_is_rejected(tmp_path, column, cell, message):
    with pytest.raises(CrcriskError, match=message):
        apply_to_text(tmp_path, f"person_id,exam_date,{column}\na,2020-01-01,{cell}\n")


def test_the_input_is_never_overwritten(tmp_path):
    apply_to_text(tmp_path, "person_id,exam_date\na,2020-01-01\n")
    with pytest.raises(CrcriskError, match="also an input"):
        apply_guidelines(tmp_path / "polyps.csv", tmp_path / "polyps.csv")


def get_usmstf_months(tmp_path, column, cells_by_person):
    """Return USMSTF 2020's upper interval for exams of small adenomas, one per cell of `column`."""
    rows = [
        f"{person},2020-01-01,4,TA,low,{cell}\n"
        for person, cells in cells_by_person.items()
        for cell in cells
    ]
    header = f"person_id,exam_date,size_mm,histology,dysplasia,{column}\n"
    actual = apply_to_text(tmp_path, header + "".join(rows))
    return list(actual.loc[actual["guideline"] == "usmstf_2020", "max_months"])


@pytest.mark.parametrize("column", ["count", "Number of polyps", "n_adenomas", "qty", "polyps"])
@pytest.mark.parametrize("counts", ["322", "22", "12", "0"])
def test_a_row_that_may_stand_for_several_polyps_is_rejected(tmp_path, column, counts):
    with pytest.raises(CrcriskError, match="Give each polyp a row"):
        get_usmstf_months(tmp_path, column, {"a": counts})


@pytest.mark.parametrize(
    ("column", "cells_by_person", "expected"),
    [
        ("count", {"a": "111"}, [60]),
        ("total_polyps", {"a": "333"}, [60]),
        ("polyp_count", {"a": "333", "b": "22", "c": "55555"}, [60, 120, 36]),
        ("polyp_number", {"a": "123"}, [60]),
        ("No.", {"a": "123", "b": "4"}, [60, 120]),
        ("polyp_id", {"a": "123", "b": "121"}, [60, 120]),
        ("note", {"a": "xxx"}, [60]),
    ],
)
def test_each_row_is_one_polyp_unless_its_id_repeats(tmp_path, column, cells_by_person, expected):
    assert get_usmstf_months(tmp_path, column, cells_by_person) == expected


@pytest.mark.parametrize(
    ("header", "cells"), [("size,unit", "1,cm"), ("diameter_cm,x", "1,"), ("size,x", "10,")]
)
def test_a_size_takes_its_unit_from_any_column(tmp_path, header, cells):
    actual = apply_to_text(
        tmp_path, f"person_id,exam_date,histology,{header}\na,2020-01-01,TA,{cells}\n"
    )
    assert actual["rule"][0] == "advanced adenoma"
