"""The categories of `records.*`, with their aliases. Matching ignores case and punctuation."""

from crcrisk.tables.input_table import SEX, Vocabulary

SITES: Vocabulary = {
    "caecum": (
        *("cecum", "caecal", "cecal", "ileocaecal valve", "ileocecal valve", "icv"),
        *("caecal pole", "appendiceal orifice", "appendix orifice"),
    ),
    "ascending": ("ascending colon", "asc", "asc colon"),
    "hepatic_flexure": ("hepatic", "right flexure", "hf"),
    "transverse": ("transverse colon", "trans", "proximal transverse", "distal transverse"),
    "splenic_flexure": ("splenic", "left flexure", "sf"),
    "descending": ("descending colon", "desc", "desc colon"),
    "sigmoid": ("sigmoid colon", "sig", "proximal sigmoid", "distal sigmoid"),
    "rectosigmoid": ("rectosigmoid junction", "rectosigmoid colon", "rsj"),
    "rectum": ("rectal", "upper rectum", "mid rectum", "lower rectum"),
}

HISTOLOGIES: Vocabulary = {
    "tubular": ("tubular adenoma", "ta"),
    "tubulovillous": ("tubulovillous adenoma", "villotubular", "villotubular adenoma", "tva"),
    "villous": ("villous adenoma", "va"),
    "adenoma": ("adenoma nos", "adenomatous", "adenomatous polyp", "conventional adenoma"),
    "hyperplastic": ("hyperplastic polyp", "metaplastic", "metaplastic polyp", "hp"),
    "sessile_serrated": (
        *("sessile serrated polyp", "sessile serrated lesion", "sessile serrated adenoma"),
        *("sessile serrated adenoma/polyp", "ssp", "ssl", "ssa", "ssa/p"),
    ),
    "traditional_serrated": ("traditional serrated adenoma", "tsa"),
    "adenocarcinoma": ("carcinoma", "cancer", "invasive adenocarcinoma", "malignant polyp", "crc"),
    "other": (
        *("inflammatory", "inflammatory polyp", "pseudopolyp", "lipoma", "leiomyoma"),
        *("hamartoma", "juvenile polyp", "lymphoid aggregate", "normal mucosa", "non-neoplastic"),
    ),
    "": ("not retrieved", "not sent", "lost", "pending", "no histology"),
}

DYSPLASIAS: Vocabulary = {
    "none": ("no", "nil", "absent", "negative", "no dysplasia"),
    # The two-tier grading joins the older mild and moderate.
    "low": ("low grade", "low grade dysplasia", "lgd", "lg", "mild", "moderate"),
    "high": ("high grade", "high grade dysplasia", "hgd", "hg", "severe"),
    "": ("indefinite", "indefinite for dysplasia", "not graded"),
}

EVENT_SOURCES: Vocabulary = {
    "gp": ("primary care", "general practice"),
    "hospital": ("secondary care", "inpatient", "outpatient", "hes"),
    "registry": ("cancer registry", "cancer register"),
    "death": ("death certificate", "death registry", "death register", "mortality"),
}

PEOPLE_CATEGORIES: dict[str, Vocabulary] = {
    "sex": SEX,
    "ancestry": {
        "european": ("eur",),
        "african": ("afr",),
        "south_asian": ("sas", "csa", "central/south asian"),
        "east_asian": ("eas",),
        "admixed_american": ("amr",),
        "middle_eastern": ("mid",),
        "other": ("oth", "mixed", "admixed"),
    },
    "smoking": {
        "never": ("never smoker", "never smoked"),
        "previous": ("former", "former smoker", "ex", "ex-smoker", "past"),
        "current": ("current smoker", "smoker"),
    },
    "alcohol": dict.fromkeys(
        ("never", "special_occasions", "monthly", "weekly_1_2", "weekly_3_4", "daily"), ()
    ),
    "processed_meat": dict.fromkeys(
        ("never", "under_weekly", "weekly", "weekly_2_4", "weekly_5_6", "daily"), ()
    ),
}
