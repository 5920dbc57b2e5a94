"""PLINK 1 `.bed` files, whose two-bit calls are scored without unpacking."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from crcrisk.errors import CrcriskError
from crcrisk.genetics.files import require_companion
from crcrisk.genetics.genotypes.base import MISSING, GenotypeFile
from crcrisk.genetics.genotypes.samples import read_person_ids
from crcrisk.genetics.genotypes.sites import read_variant_file
from crcrisk.genetics.matching.variant_filter import VariantFilter
from crcrisk.genetics.records import Variants
from crcrisk.genetics.threads import Threads

_MAGIC = b"\x6c\x1b\x01"


class BedFile(GenotypeFile):
    dosage_of_code = (2, MISSING, 1, 0)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise CrcriskError(
                    f"{path} is not a variant-major PLINK .bed. Make one with `plink2 --make-bed`."
                )
        self._bim, self._fam = (require_companion(path, role) for role in ("variants", "people"))
        self.person_ids = read_person_ids(self._fam)
        self._row_bytes = -(-len(self.person_ids) // 4)

    def iter_variants(
        self, variant_filter: VariantFilter, threads: Threads, with_quality: bool
    ) -> Iterator[Variants]:
        variant_count = 0
        for variants in read_variant_file(self._bim, with_quality=False):
            variant_count = int(variants["offset"][-1]) + 1
            variants = variant_filter.select_variants(variants)
            if (variants["allele_count"] > 2).any():
                raise CrcriskError(
                    f"{self._bim} lists a multi-allelic variant, which a .bed cannot store. Split "
                    "such variants, or use a .pgen."
                )
            yield variants
        size, expected = self.path.stat().st_size, len(_MAGIC) + variant_count * self._row_bytes
        if size != expected:
            raise CrcriskError(
                f"{self.path} has {size:,} bytes, but the {variant_count:,} variants of "
                f"{self._bim.name} and the {len(self.person_ids):,} people of {self._fam.name} "
                f"need {expected:,}. One of the three is truncated or belongs to other data: "
                "copy them again."
            )
        self._check_padding(variant_count)

    def read_dosages(self, variants: Variants, out: NDArray[Any]) -> None:
        self._read_packed(len(_MAGIC) + variants["offset"] * self._row_bytes, list(out))

    def _check_padding(self, variant_count: int) -> None:
        """Detect a `.fam` that is up to three people short: calls then occupy the padding bits."""
        used_bits = 2 * (len(self.person_ids) % 4)
        with self.path.open("rb") as file:
            for record in range(min(variant_count, 64) if used_bits else 0):
                file.seek(len(_MAGIC) + (record + 1) * self._row_bytes - 1)
                padding = file.read(1)[0] >> used_bits
                # Writers pad with zeros, or with the code of a missing call.
                if padding not in (0, 0b01010101 >> used_bits):
                    raise CrcriskError(
                        f"{self.path} contains more people than the {len(self.person_ids):,} of "
                        f"{self._fam.name}. Use the .fam that came with it, unedited."
                    )
