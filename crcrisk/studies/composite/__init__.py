"""The composite of many polygenic scores: Python nodes upstream of the multi-score cohort."""
