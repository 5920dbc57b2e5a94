"""UK Biobank's `.mfi.txt` files: the imputation quality of one chromosome's variants."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from crcrisk.errors import CrcriskError
from crcrisk.genetics import keys, text
from crcrisk.genetics.records import Variants

_WIDTH = 8
_TYPES = {2: pa.int64(), 3: text.CATEGORY, 4: text.CATEGORY, 7: pa.float64()}


def set_qualities(path: Path, variants: Variants) -> None:
    """Fill the `quality` field of `variants` from the `.mfi.txt` file `path`."""
    text.require_final_newline(path)
    positions = variants["locus"] & keys.POSITION_MASK
    quality_by_site: dict[tuple[int, ...], float] = {}
    for lines in text.align_to_lines(text.read_chunks(path)):
        try:
            position, first, second, quality = text.parse_columns(lines, _WIDTH, _TYPES).values()
        except pa.ArrowInvalid:
            raise text.create_damaged_file_error(
                path, f"a line does not have {_WIDTH} tab-separated columns"
            ) from None
        site = [text.to_numpy(position, np.int64)]
        site += [text.encode_categories(allele, keys.encode_allele) for allele in (first, second)]
        is_requested = np.isin(site[0], positions)
        # INFO is missing for a monomorphic variant, which then fails any positive threshold.
        qualities = text.to_numpy(quality, np.float64, missing=0)[is_requested].tolist()
        sites = zip(*(column[is_requested].tolist() for column in site), strict=True)
        quality_by_site.update(zip(sites, qualities, strict=True))
    alleles = variants["first"], variants["second"]
    ref, alt = np.where(variants["allele_index"], alleles, alleles[::-1])
    sites = zip(positions.tolist(), ref.tolist(), alt.tolist(), strict=True)
    try:
        variants["quality"] = [quality_by_site[site] for site in sites]
    except KeyError:
        raise CrcriskError(
            f"{path} is missing variants of its BGEN file. Use the complete file delivered with it."
        ) from None
