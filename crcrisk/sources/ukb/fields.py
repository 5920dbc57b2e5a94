"""The participant fields that are read: their numbers, titles and codings (Showcase schema)."""

from collections.abc import Mapping

TITLES = {
    31: "Sex",
    34: "Year of birth",
    48: "Waist circumference",
    52: "Month of birth",
    53: "Date of attending assessment centre",
    54: "UK Biobank assessment centre",
    191: "Date lost to follow-up",
    1349: "Processed meat intake",
    1558: "Alcohol intake frequency",
    2443: "Diabetes diagnosed by doctor",
    20107: "Illnesses of father",
    20110: "Illnesses of mother",
    20111: "Illnesses of siblings",
    20116: "Smoking status",
    20160: "Ever smoked",
    21000: "Ethnic background",
    21001: "Body mass index (BMI)",
    21003: "Age when attended assessment centre",
    21022: "Age at recruitment",
    22006: "Genetic ethnic grouping",
    22009: "Genetic principal components",
    22189: "Townsend deprivation index at recruitment",
    26218: "Standard PRS for bowel cancer (CRC)",
    26219: "Enhanced PRS for bowel cancer (CRC)",
    30079: "Genomic ancestry",
    40000: "Date of death",
    40001: "Underlying (primary) cause of death: ICD10",
    40002: "Contributory (secondary) causes of death: ICD10",
    40005: "Date of cancer diagnosis",
    40006: "Type of cancer: ICD10",
    40013: "Type of cancer: ICD9",
    41270: "Diagnoses - ICD10",
    41271: "Diagnoses - ICD9",
    41272: "Operative procedures - OPCS4",
    41280: "Date of first in-patient diagnosis - ICD10",
    41281: "Date of first in-patient diagnosis - ICD9",
    41282: "Date of first operative procedure - OPCS4",
}
SUPERSEDED = {189: 22189}

type Coding = dict[str, object]
"""Maps a lower-case raw code or label to its value in `records.people`. None is unknown."""


def _build_coding(values: Mapping[tuple[int, str], object]) -> Coding:
    declined = {(-1, "Do not know"): None, (-3, "Prefer not to answer"): None}
    return {
        str(alias).lower(): value
        for aliases, value in {**declined, **values}.items()
        for alias in aliases
    }


SEX = _build_coding({(0, "Female"): "female", (1, "Male"): "male"})
YES_NO = _build_coding({(0, "No"): False, (1, "Yes"): True})
SMOKING = _build_coding(
    {(0, "Never"): "never", (1, "Previous"): "previous", (2, "Current"): "current"}
)
WHITE_BRITISH_CLUSTER = _build_coding({(1, "Caucasian"): "european"})
_MONTHS = "January February March April May June July August September October November December"
MONTH = _build_coding({(number, name): number for number, name in enumerate(_MONTHS.split(), 1)})
ALCOHOL = _build_coding(
    {
        (1, "Daily or almost daily"): "daily",
        (2, "Three or four times a week"): "weekly_3_4",
        (3, "Once or twice a week"): "weekly_1_2",
        (4, "One to three times a month"): "monthly",
        (5, "Special occasions only"): "special_occasions",
        (6, "Never"): "never",
    }
)
PROCESSED_MEAT = _build_coding(
    {
        (0, "Never"): "never",
        (1, "Less than once a week"): "under_weekly",
        (2, "Once a week"): "weekly",
        (3, "2-4 times a week"): "weekly_2_4",
        (4, "5-6 times a week"): "weekly_5_6",
        (5, "Once or more daily"): "daily",
    }
)
ETHNICITY = _build_coding(
    {
        (1, "White"): "white",
        (1001, "British"): "white",
        (1002, "Irish"): "white",
        (1003, "Any other white background"): "white",
        (2, "Mixed"): "mixed",
        (2001, "White and Black Caribbean"): "mixed",
        (2002, "White and Black African"): "mixed",
        (2003, "White and Asian"): "mixed",
        (2004, "Any other mixed background"): "mixed",
        (3, "Asian or Asian British"): "asian",
        (3001, "Indian"): "asian",
        (3002, "Pakistani"): "asian",
        (3003, "Bangladeshi"): "asian",
        (3004, "Any other Asian background"): "asian",
        (4, "Black or Black British"): "black",
        (4001, "Caribbean"): "black",
        (4002, "African"): "black",
        (4003, "Any other Black background"): "black",
        (5, "Chinese"): "asian",
        (6, "Other ethnic group"): "other",
    }
)
GP_PROVIDER = _build_coding(
    {
        (1, "England (Vision)"): "england_vision",
        (2, "Scotland"): "scotland",
        (3, "England (TPP)"): "england_tpp",
        (4, "Wales"): "wales",
    }
)
CENTRES = {
    10003: "Stockport (pilot)",
    11001: "Manchester",
    11002: "Oxford",
    11003: "Cardiff",
    11004: "Glasgow",
    11005: "Edinburgh",
    11006: "Stoke",
    11007: "Reading",
    11008: "Bury",
    11009: "Newcastle",
    11010: "Leeds",
    11011: "Bristol",
    11012: "Barts",
    11013: "Nottingham",
    11014: "Sheffield",
    11016: "Liverpool",
    11017: "Middlesborough",
    11018: "Hounslow",
    11020: "Croydon",
    11021: "Birmingham",
    11022: "Swansea",
    11023: "Wrexham",
    11024: "Cheadle (revisit)",
    11025: "Cheadle (imaging)",
    11026: "Reading (imaging)",
    11027: "Newcastle (imaging)",
    11028: "Bristol (imaging)",
}
# A centre that the schema does not name is identified by its code.
CENTRE = _build_coding(
    {
        (code, name): name
        for code in (*CENTRES, *range(11001, 11100))
        for name in [CENTRES.get(code, str(code))]
    }
)
NATION_OUTSIDE_ENGLAND = {
    "Glasgow": "scotland",
    "Edinburgh": "scotland",
    "Cardiff": "wales",
    "Swansea": "wales",
    "Wrexham": "wales",
}
# Field 30079's labels end in one of these, in brackets.
ANCESTRIES = {
    "eur": "european",
    "afr": "african",
    "csa": "south_asian",
    "sas": "south_asian",
    "eas": "east_asian",
    "amr": "admixed_american",
    "mid": "middle_eastern",
}

# A relative's illnesses are asked in two groups, and bowel cancer is in the second.
BOWEL_CANCER = {"4", "bowel cancer"}
SECOND_GROUP_UNKNOWN = {"-21", "-23", "do not know (group 2)", "prefer not to answer (group 2)"}
FIRST_GROUP_UNKNOWN = {"-11", "-13", "do not know (group 1)", "prefer not to answer (group 1)"}
