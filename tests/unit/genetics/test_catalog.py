"""Downloads, against a stub of the PGS Catalog on the loopback interface."""

import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from crcrisk.errors import CrcriskError
from crcrisk.genetics.job import score_to_file
from crcrisk.genetics.scoring.scores import score
from crcrisk.genetics.weights import catalog
from tests.unit.genetics.cohorts import make_snps, write_genotypes

IDS = [f"PGS{number:06}" for number in range(1, 54)]
PAGE = 20


def make_scoring_file(id_):
    text = f"#pgs_id={id_}\nrsID\teffect_allele\teffect_weight\nrs100\tG\t2\n"
    return gzip.compress(text.encode(), mtime=0)


class CatalogStub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body = (
            self.server.faults.pop(len(self.server.requests), None) or self.build_response()
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def build_response(self):
        url, base = urlsplit(self.path), self.server.base
        if url.path.startswith("/files/"):
            contents = make_scoring_file(url.path.split("/")[2])
            checksum = f"{hashlib.md5(contents).hexdigest()}  name\n".encode()
            return 200, checksum if url.path.endswith(".md5") else contents
        query = {key: value for key, (value,) in parse_qs(url.query).items()}
        valid_ids = [id_ for id_ in query["pgs_ids"].split(",") if id_ in IDS]
        end = int(query.get("offset", 0)) + PAGE
        results = [
            {
                "id": id_,
                "ftp_harmonized_scoring_files": {
                    build: {"positions": f"{base}/files/{id_}/{build}"}
                    for build in ("GRCh37", "GRCh38")
                },
            }
            for id_ in valid_ids[end - PAGE : end]
        ]
        following = f"{base}{url.path}?pgs_ids={query['pgs_ids']}&offset={end}"
        page = {"next": following if end < len(valid_ids) else None, "results": results}
        return 200, json.dumps(page).encode()

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), CatalogStub) as server:
        server.base = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.faults, server.waits = [], {}, []
        monkeypatch.setenv("CRCRISK_CATALOG_URL", f"{server.base}/rest")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(catalog, "time", SimpleNamespace(sleep=server.waits.append))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_pages_are_followed_at_the_allowed_rate_and_files_are_cached(service):
    paths = catalog.fetch_scoring_files(IDS, "GRCh38")
    assert [path.read_bytes() for path in paths] == [make_scoring_file(id_) for id_ in IDS]
    assert sum("search" in request for request in service.requests) == 4
    assert service.waits == [0, 0.6, 0.6, 0.6]
    assert service.requests[-1].endswith("GRCh38")
    service.requests.clear()
    assert catalog.fetch_scoring_files(IDS, "GRCh38") == paths
    assert not service.requests
    paths[0].write_bytes(b"spoiled")
    assert catalog.fetch_scoring_files(IDS, "GRCh38")[0].read_bytes() == make_scoring_file(IDS[0])


def test_rate_limits_and_bad_transfers_are_retried(service):
    service.faults = {1: (429, b'{"availableIn": "33 seconds"}'), 2: (503, b""), 5: (200, b"cut")}
    (path,) = catalog.fetch_scoring_files(IDS[:1], None)
    assert path.read_bytes() == make_scoring_file(IDS[0])
    assert service.waits == [0, 34, 3]


def test_a_file_with_a_wrong_checksum_is_not_cached(service):
    service.faults = dict.fromkeys([3, 5, 7, 9], (200, b"wrong"))
    with pytest.raises(CrcriskError, match="checksum"):
        catalog.fetch_scoring_files(IDS[:1], None)
    assert not list(catalog.get_default_cache_directory().iterdir())


def test_an_unknown_id(service):
    with pytest.raises(CrcriskError, match="no GRCh37 file for PGS999999"):
        catalog.fetch_scoring_files([IDS[0], "PGS999999"], None)


@pytest.mark.parametrize("response", [(403, b"blocked"), (200, b"<html>"), (200, b"[]")])
def test_a_service_error_names_the_file_to_download(service, response):
    service.faults = {1: response}
    with pytest.raises(CrcriskError, match=r"Harmonized/PGS003850_hmPOS_GRCh37\.txt\.gz"):
        catalog.fetch_scoring_files(["PGS003850"], None)


def test_scoring_by_id(service, tmp_path):
    genotypes = write_genotypes(tmp_path / "g", "bed", make_snps(1), [[0, 1]])
    score_to_file(genotypes, IDS[0], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "person_id,PGS000001\np0,0\np1,2\n"
    assert score(genotypes, [IDS[1].lower(), IDS[1]]).names == [IDS[1]]


def test_init_downloads_into_the_project(service, tmp_path):
    from crcrisk.project.init import init

    for suffix in ("bed", "bim", "fam"):
        (tmp_path / f"people.{suffix}").touch()
    project = init(tmp_path / "project", genotypes=[tmp_path / "people.bed"], scores=IDS[:1])
    assert (
        project.root / "scores" / project.detected_files["scores"][0].name
    ).read_bytes() == make_scoring_file(IDS[0])
