"""True effects and distribution of the adenoma patients: tables 2 and 3 of Liu et al. (2016)."""

from math import log

# The paper gives no intercept. This one yields about its outcome proportion, 12%.
INTERCEPT = -4.77
ODDS_RATIOS = {
    "age": 1.03,
    "earlier_polyps": 1.50,
    "earlier_polyps=unknown": 0.90,
    "adenoma_count": 1.13,
    "largest_size_mm": 1.03,
    "location=proximal": 1.41,
    "location=proximal_and_distal": 1.51,
    "location=unknown": 0.96,
    "histology=villous": 1.63,
    "histology=unknown": 1.09,
}
EFFECTS = {term: log(ratio) for term, ratio in ODDS_RATIOS.items()}

AGE_MEAN, AGE_SD = 62.1, 9.42
COUNT_MEAN, COUNT_SD = 1.73, 1.28
SIZE_MEAN, SIZE_SD = 8.14, 6.20
FRACTIONS = {
    "sex": {"female": 0.289, "male": 0.711},
    "ethnicity": {"white": 0.889, "black": 0.056, "other": 0.055},
    "family_history": {"no": 0.707, "yes": 0.228, "unknown": 0.065},
    "smoking": {"never": 0.341, "previous": 0.496, "current": 0.158, "unknown": 0.005},
    "earlier_polyps": {"no": 0.54, "yes": 0.25, "unknown": 0.21},
    # With unknown as in the training rows, a little over the 4% that makes it a level.
    "location": {
        "distal": 0.468,
        "proximal": 0.301,
        "proximal_and_distal": 0.189,
        "unknown": 0.042,
    },
    "histology": {"tubular": 0.678, "villous": 0.21, "unknown": 0.112},
    "dysplasia": {"low": 0.684, "high": 0.073, "unknown": 0.243},
}

# Invented: patients with an advanced adenoma or three adenomas return more often.
RETURN_IF_HIGH_RISK, RETURN_OTHERWISE = 0.9, 0.72
