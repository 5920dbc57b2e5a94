"""Download scoring files from the PGS Catalog by id into a local cache."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from json import load
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

from crcrisk import progress
from crcrisk.errors import CrcriskError
from crcrisk.genetics.files import CATALOG_ID
from crcrisk.tables.writer import replace_atomically

API = "https://www.pgscatalog.org/rest/"
FILES = "https://ftp.ebi.ac.uk/pub/databases/spot/pgs/scores/"
# The service allows 100 requests a minute, and its own client asks for 50 ids at a time.
_SECONDS_BETWEEN_QUERIES = 60 / 100
_IDS_PER_QUERY = 50
_MAX_ATTEMPTS = 4
_RETRY_SECONDS = 3
_MAX_WAIT_SECONDS = 120
_TIMEOUT_SECONDS = 30


class _ChecksumError(Exception):
    """Aborts a download, so that it does not replace the cached file."""


def get_default_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crcrisk" / "scores"


def fetch_scoring_files(
    ids: Sequence[str], genome_build: str | None, *, cache: Path | None = None
) -> list[Path]:
    """Return the paths of the scoring files of `ids`, harmonised to `genome_build` (GRCh37).

    The environment variable CRCRISK_CATALOG_URL selects a mirror. Only the ids are sent.
    """
    build, cache = genome_build or "GRCh37", cache or get_default_cache_directory()
    api = (os.environ.get("CRCRISK_CATALOG_URL") or API).rstrip("/") + "/"
    if malformed := [id_ for id_ in ids if not CATALOG_ID.fullmatch(id_)]:
        raise CrcriskError(f"'{malformed[0]}' is not a PGS Catalog id, such as PGS003850.")
    ids = [id_.upper() for id_ in ids]
    paths = {id_: cache / f"{id_}_hmPOS_{build}.txt.gz" for id_ in ids}
    uncached_ids = [id_ for id_, path in paths.items() if not _is_cached(path)]
    try:
        urls = dict(_query_download_urls(api, uncached_ids, build))
        if unknown := [id_ for id_ in uncached_ids if id_ not in urls]:
            raise CrcriskError(
                f"The PGS Catalog has no {build} file for {', '.join(unknown)}. Check the id."
            )
        with progress.track_progress("Downloading", len(uncached_ids)) as advance:
            for id_ in uncached_ids:
                _download_file(urls[id_], paths[id_], api)
                advance(1)
    except (OSError, HTTPException, ValueError) as error:
        absent = [id_ for id_ in uncached_ids if not _is_cached(paths[id_])]
        links = [f"  {FILES}{id_}/ScoringFiles/Harmonized/{paths[id_].name}" for id_ in absent]
        raise CrcriskError(
            f"Cannot download from the PGS Catalog ({getattr(error, 'reason', error)}). Download "
            f"these files elsewhere, then pass their paths or copy them to {cache}:\n"
            + "\n".join(links)
        ) from None
    return [paths[id_] for id_ in ids]


def _is_cached(path: Path) -> bool:
    """Check `path` against its stored checksum. A manually added file has none and is accepted."""
    recorded = path.with_name(f"{path.name}.md5")
    if not (path.is_file() and recorded.exists()):
        return path.is_file()
    return _parse_checksum(recorded.read_bytes()) == _compute_md5(path)


def _query_download_urls(api: str, ids: Sequence[str], build: str) -> Iterator[tuple[str, str]]:
    visited_urls: set[str] = set()
    for first in range(0, len(ids), _IDS_PER_QUERY):
        query = urlencode({"pgs_ids": ",".join(ids[first : first + _IDS_PER_QUERY])})
        url = f"{api}score/search?{query}"
        while url and url not in visited_urls:
            time.sleep(_SECONDS_BETWEEN_QUERIES if visited_urls else 0)
            visited_urls.add(url)
            with _open_url(url, api) as response:
                page = load(response)
            if not isinstance(page, dict) or "results" not in page:
                raise OSError("the response was not a list of scores")
            for record in page["results"]:
                harmonised = (record.get("ftp_harmonized_scoring_files") or {}).get(build) or {}
                if harmonised.get("positions"):
                    yield record["id"], harmonised["positions"]
            url = page.get("next") or ""


def _download_file(url: str, path: Path, api: str) -> None:
    for _ in range(_MAX_ATTEMPTS):
        with _open_url(f"{url}.md5", api) as response:
            checksum = _parse_checksum(response.read(1000))
        with suppress(_ChecksumError), replace_atomically(path) as temporary:
            with (
                suppress(OSError, HTTPException),
                _open_url(url, api) as response,
                temporary.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
            if _compute_md5(temporary) != checksum:
                raise _ChecksumError
            path.with_name(f"{path.name}.md5").write_text(f"{checksum}  {path.name}\n")
            return
    raise OSError(f"{path.name} did not arrive with the right checksum in {_MAX_ATTEMPTS} tries")


def _open_url(url: str, api: str) -> HTTPResponse:
    """Open `url`, retrying after a server error or the delay that a rate limit specifies."""
    parts, base = urlsplit(url), urlsplit(api)
    if parts.netloc == base.netloc:  # Behind its proxy, the service may link to itself by http.
        url = parts._replace(scheme=base.scheme).geturl()
    elif parts.scheme != "https":
        raise OSError("the response links to a URL that is not HTTPS")
    attempt = 1
    while True:
        try:
            request = Request(url, headers={"User-Agent": "crcrisk"})
            response: HTTPResponse = urlopen(request, timeout=_TIMEOUT_SECONDS)
            return response
        except HTTPError as error:
            with error:
                is_limited = error.code == HTTPStatus.TOO_MANY_REQUESTS
                if attempt == _MAX_ATTEMPTS or not (is_limited or error.code >= 500):
                    raise
                delay = re.search(rb'"availableIn":\s*"(\d+)', error.read(1000))
            # The service rounds the wait down to whole seconds.
            time.sleep(min(int(delay[1]) + 1, _MAX_WAIT_SECONDS) if delay else _RETRY_SECONDS)
            attempt += 1


def _parse_checksum(text: bytes) -> str:
    return b"".join(text.split()[:1]).decode(errors="replace").lower()


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
