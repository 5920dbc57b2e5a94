"""Read the person ids of `.fam`, `.psam` and `.sample` files, as text and in file order."""

from functools import lru_cache
from pathlib import Path

from crcrisk.errors import CrcriskError
from crcrisk.genetics.text import require_final_newline


def read_person_ids(path: Path) -> list[str]:
    require_final_newline(path)
    try:
        return _parse_person_ids(path.read_bytes(), path.suffix == ".sample")
    except IndexError, ValueError:
        raise CrcriskError(
            f"{path} is not a valid {path.suffix} file, or is truncated. Use the one that "
            "came with the genotypes, unedited."
        ) from None


@lru_cache(maxsize=1)  # Each chromosome tends to have a copy of the same list.
def _parse_person_ids(contents: bytes, is_sample: bool) -> list[str]:
    lines = list(filter(str.strip, contents.decode("utf-8-sig").splitlines()))
    while lines[0].startswith("#") and not lines[0].startswith(("#FID", "#IID")):
        del lines[0]
    header = lines[0].split()
    if is_sample:
        column, lines = int([name.upper() for name in header[1:2]] == ["ID_2"]), lines[2:]
    elif header[0].startswith("#"):
        column, lines = [name.lstrip("#") for name in header].index("IID"), lines[1:]
    else:
        column = 1
    if lines and len(lines[-1].split()) < len(header):
        raise ValueError
    return [line.split(None, column + 1)[column] for line in lines]
