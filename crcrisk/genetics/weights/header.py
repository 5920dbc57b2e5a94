"""Parse the `#` header lines of a scoring file in the PGS Catalog's formats 1.0 and 2.0."""

import re
from dataclasses import dataclass
from typing import Self

_BUILDS = {
    "GRCh38": "grch38|hg38",
    "GRCh37": "grch37|hg19",
    "NCBI36": "ncbi36|hg18",
    "NCBI35": "ncbi35|hg17",
}


@dataclass(frozen=True)
class ScoreHeader:
    pgs_id: str = ""
    pgs_name: str = ""
    trait_reported: str = ""
    trait_ids: str = ""
    """Ontology ids, joined by `|`."""
    genome_build: str = ""
    """The build of the positions used, which are the harmonised ones if the file has them."""
    weight_type: str = ""
    publication_id: str = ""
    citation: str = ""
    licence: str = ""
    rows_declared: int = 0

    @classmethod
    def from_lines(cls, lines: list[str]) -> Self:
        values = {}
        for line in lines:
            key, value, *_ = *re.split("[=\t]", line.strip('#" \t\r\n'), maxsplit=1), ""
            values[re.sub("[^a-z]", "", key.lower())] = value.strip(' \t",;')

        def get_value(*keys: str) -> str:
            return next((values[key] for key in keys if values.get(key)), "")

        build = get_value("hmposbuild", "genomebuild", "originalgenomebuild").lower()
        declared = get_value("variantsnumber", "numberofvariants")
        return cls(
            pgs_id=get_value("pgsid", "omicspredid"),
            pgs_name=get_value("pgsname"),
            trait_reported=get_value("traitreported", "reportedtrait"),
            trait_ids=re.sub(r"\s*[,|]\s*", "|", get_value("traitefo")),
            genome_build=next(
                (name for name, pattern in _BUILDS.items() if re.search(pattern, build)), ""
            ),
            weight_type=get_value("weighttype"),
            publication_id=get_value("pgpid"),
            citation=get_value("citation"),
            licence=get_value("license", "licence"),
            rows_declared=int(declared) if declared.isdecimal() else 0,
        )
