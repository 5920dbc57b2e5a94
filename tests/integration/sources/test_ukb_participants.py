"""The participant table gives the same people in every export style."""

import csv
import gzip
import io
from datetime import date

import pandas as pd
import pytest

from crcrisk.errors import CrcriskError
from tests.projects import PARTICIPANTS, create_ukb_project, read_rows

# Field, instance, array, title, then each person's raw code and label.
COLUMNS = [
    (31, None, None, "Sex", [("0", "Female"), ("1", "Male")]),
    (34, None, None, "Year of birth", [("1950",), ("1961",)]),
    (52, None, None, "Month of birth", [("6", "June"), ("12", "December")]),
    (53, 0, None, "Date of attending assessment centre", [("2008-01-31",), ("2009-02-01",)]),
    (53, 1, None, "Date of attending assessment centre", [("2013-01-31",), ("",)]),
    (54, 0, None, "UK Biobank assessment centre", [("11003", "Cardiff"), ("11010", "Leeds")]),
    (189, None, None, "Townsend deprivation index at recruitment", [("-3",), ("1.25",)]),
    (1558, 0, None, "Alcohol intake frequency.", [("1", "Daily or almost daily"), ("-3", "Prefer not to answer")]),
    (22006, None, None, "Genetic ethnic grouping", [("1", "Caucasian"), ("",)]),
    (22009, None, 1, "Genetic principal components", [("-1",), ("2.5e1",)]),
    (40005, 0, None, "Date of cancer diagnosis", [("2015-05-05",), ("",)]),
    (40005, 21, None, "Date of cancer diagnosis", [("2011-03-04",), ("",)]),
    (40006, 0, None, "Type of cancer: ICD10", [("C449", "C44.9 Skin, unspecified"), ("",)]),
    (40006, 21, None, "Type of cancer: ICD10", [("C187", "C18.7 Sigmoid colon"), ("",)]),
    *((41280, 0, slot, "Date of first in-patient diagnosis - ICD10", [("",), (f"2001-01-{slot + 1:02}",)]) for slot in range(11)),
]  # fmt: skip
LISTS = [
    (20107, "Illnesses of father", [[("1", "Heart disease"), ("4", "Bowel cancer")], [("-17", "None of the above (group 1)"), ("-21", "Do not know (group 2)")]]),
    (20110, "Illnesses of mother", [[("-11", "Do not know (group 1)"), ("-27", "None of the above (group 2)")], []]),
    (41270, "Diagnoses - ICD10", [[], [*((f"A0{n}", f"A0{n} One, or other") for n in range(10)), ("C20", "C20 Rectum")]]),
]  # fmt: skip


def format_rap_header(field, instance, array, title):
    return (
        f"p{field}" + f"_i{instance}" * (instance is not None) + f"_a{array}" * (array is not None)
    )


def format_title_header(field, instance, array, title):
    return (
        title
        + f" | Instance {instance}" * (instance is not None)
        + f" | Array {array}" * (array is not None)
    )


def format_list(items):
    return (
        "[" + ",".join(item if item.lstrip("-").isdigit() else f'"{item}"' for item in items) + "]"
    )


STYLES = {
    "dx": (
        "participant.eid",
        lambda *column: f"participant.{format_rap_header(*column)}",
        0,
        format_list,
        ",",
        "",
    ),
    "single_quotes": ("eid", format_rap_header, 0, str, ",", ""),
    "exporter_raw": ("eid", format_rap_header, 0, "|".join, "\t", ""),
    "exporter_labels": ("eid", format_rap_header, -1, "|".join, ",", ""),
    "titles": ("Participant ID", format_title_header, -1, "|".join, ",", ""),
    "legacy": ("eid", lambda f, i, a, _: f"{f}-{i or 0}.{a or 0}", 0, None, ",", ""),
    "r": ("f.eid", lambda f, i, a, _: f"f.{f}.{i or 0}.{a or 0}", 0, None, "\t", "NA"),
}


def build_export(style):
    id_header, name, variant, join, delimiter, missing = STYLES[style]
    columns = {id_header: ["9100001", "9100002"]}
    columns |= {name(*column): [cell[variant] for cell in cells] for *column, cells in COLUMNS}
    for field, title, people in LISTS:
        items = [[item[variant] for item in person] for person in people]
        if join:
            columns[name(field, 0, None, title)] = [join(each) if each else "" for each in items]
        else:
            for slot in range(max(map(len, items))):
                columns[name(field, 0, slot, title)] = [
                    "".join(each[slot : slot + 1]) for each in items
                ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerows(
        [
            columns,
            *([cell or missing for cell in row] for row in zip(*columns.values(), strict=True)),
        ]
    )
    return text.getvalue()


def convert_to_parquet(text):
    table = pd.read_csv(io.StringIO(text), parse_dates=["p53_i0", "p40005_i21"])
    for name in ("p20107_i0", "p41270_i0"):
        table[name] = table[name].str.split("|")
    return table.to_parquet()


FILES = {style: ("participants.csv", build_export(style).encode()) for style in STYLES} | {
    "gzip_with_bom": (
        "participants.csv.gz",
        gzip.compress(build_export("legacy").encode("utf-8-sig")),
    ),
    "parquet": ("participants.parquet", convert_to_parquet(build_export("exporter_labels"))),
}


@pytest.mark.parametrize("style", FILES)
def test_every_style_gives_the_same_people_and_events(tmp_path, style):
    name, content = FILES[style]
    root = create_ukb_project(tmp_path, {"participants.csv": None, name: content})
    people = [
        {k: v for k, v in person.items() if v is not None}
        for person in read_rows(root, "records.people")
    ]
    assert people == [
        {
            "person_id": "9100001",
            "sex": "female",
            "birth_date": date(1950, 6, 15),
            "recruited_on": date(2008, 1, 31),
            "follow_up_end": date(2016, 12, 31),
            "ancestry": "european",
            "centre": "Cardiff",
            "townsend": -3,
            "alcohol": "daily",
            "mother_bowel_cancer": False,
            "father_bowel_cancer": True,
            "pc1": -1,
        },
        {
            "person_id": "9100002",
            "sex": "male",
            "birth_date": date(1961, 12, 15),
            "recruited_on": date(2009, 2, 1),
            "follow_up_end": date(2023, 3, 31),
            "centre": "Leeds",
            "townsend": 1.25,
            "pc1": 25,
        },
    ]
    cancers = [
        (event["person_id"], event["source"], event["code"], event["event_date"])
        for event in read_rows(root, "ukb.linked_events")
        if event["code"].startswith("C")
    ]
    assert cancers == [
        ("9100001", "registry", "C187", date(2011, 3, 4)),
        ("9100001", "registry", "C449", date(2015, 5, 5)),
        ("9100002", "hospital", "C20", date(2001, 1, 11)),
    ]


def test_a_table_in_several_files_is_joined_by_id(tmp_path):
    root = create_ukb_project(tmp_path, {"more.csv": "eid,p21001_i0\n9100002,31.5\n9100001,22\n"})
    assert [person["bmi"] for person in read_rows(root, "records.people")] == [
        22,
        31.5,
        None,
        None,
        None,
    ]


def test_without_a_centre_the_gp_records_give_the_nation(tmp_path):
    root = create_ukb_project(
        tmp_path, {"participants.csv": PARTICIPANTS.replace("p54_i0", "p55_i0")}
    )
    years = [person["follow_up_end"].year for person in read_rows(root, "records.people")]
    assert years == [2023, 2023, 2016, 2022, 2023]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"participants.csv": PARTICIPANTS.replace("9100002,1,", "9100002,7,")},
            "line 3, column p31",
        ),
        (
            {"participants.csv": PARTICIPANTS.replace("9100002,", "9100001,")},
            "line 3: this id is on an earlier",
        ),
        (
            {"participants.csv": PARTICIPANTS.replace("p40005", "p40008")},
            "field 40006 without their dates",
        ),
        ({"participants.csv": PARTICIPANTS.replace("p31", "p32")}, "no column for sex"),
        ({"participants.csv": PARTICIPANTS.replace("p22006", "p30079")}, "ancestry_codes"),
        ({"other.csv": "eid,p31\n9100001,1\n"}, "disagree on sex"),
        ({"other.csv": "eid,p21001_i0\n5,20\n"}, "other.csv: none of its people"),
    ],
)
def test_a_bad_table_is_rejected_with_its_name(tmp_path, files, message):
    with pytest.raises(CrcriskError, match=message) as raised:
        read_rows(create_ukb_project(tmp_path, files), "ukb.participants")
    assert "91000" not in str(raised.value)
