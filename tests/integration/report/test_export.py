import csv
import gzip
import hashlib
import json
import re
from xml.etree import ElementTree

import pytest

import crcrisk
from crcrisk.disclosure.rows import REDACTED
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from tests.integration.report.pages import MARKUP, Page

MARKED_ID, RARE_LABEL = "MARKED0001", "RARELABEL"
# A statistic of a few people, and its text in full, to three digits and with a separator.
RARE_VALUE, RARE_TEXTS = 7654.321, ("7654.3", "7,654", "7650.0", "7,650.")


def build_table_statement(name, select, *, aggregate=True):
    return (
        f"create schema if not exists custom; create table custom.{name} as {select}; "
        "insert into meta.builds (table_name, query, released, aggregate, built_at, "
        f"crcrisk_version) select 'custom.{name}', $q${select}$q$, true, {aggregate}, built_at, "
        "crcrisk_version from meta.builds limit 1"
    )


STATEMENTS = (
    f"update records.people set person_id = '{MARKED_ID}' where rowid = 0",
    f"update results.predictions set person_id = '{MARKED_ID}' where rowid = 0",
    f"update meta.inputs set file = '{MARKED_ID}.vcf' where input = 'genotypes'",
    f"update codelists.codes set term = '={MARKUP}' where phenotype = 'fit'",
    f"update genetics.matching set score = '{MARKUP}', pgs_id = '{MARKUP}'",
    "insert into results.metrics (study, model, split, subgroup, metric, estimate, n, events) values "
    f"('surveillance', 'final', 'test', 'ancestry={RARE_LABEL}', 'auc', {RARE_VALUE}, 3, 1), "
    f"('surveillance', 'final', 'test', 'ancestry=few_cases', 'auc', {RARE_VALUE}, 300, 2)",
    f"update results.screening set level_n = 40, level_events = 3, odds_ratio = {RARE_VALUE}, "
    f"se = {RARE_VALUE} where variable = 'sex'",
    f"update results.characteristics set count = 2, mean = {RARE_VALUE}, median = {RARE_VALUE} "
    "where study = 'symptomatic' and variable = 'age' and subgroup = 'outcome=1' and split = 'all'",
    build_table_statement("undeclared", "select person_id from records.people", aggregate=False),
    build_table_statement(
        "by_label",
        f"select if(person_id = '{MARKED_ID}', '{RARE_LABEL}', sex) as label, count(*) as n, "
        f"max(person_id || 'x') as last, max({RARE_VALUE}) as top from records.people group by 1",
    ),
)


@pytest.fixture(scope="module")
def exported(copy_release, tmp_path_factory):
    project, directory = copy_release(*STATEMENTS), tmp_path_factory.mktemp("export")
    crcrisk.export(directory, project)
    return project, directory


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_table(directory, name):
    with (directory / "tables" / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_no_exported_byte_contains_an_id_or_a_rare_cell(exported):
    project, directory = exported
    ids = set(crcrisk.sql("select person_id from records.people", project)["person_id"])
    for name, content in read_files(directory).items():
        content = gzip.decompress(content) if name.endswith(".gz") else content
        for text in (MARKED_ID, RARE_LABEL, *RARE_TEXTS):
            assert text.encode() not in content, name
        if name.endswith((".csv", ".json", ".svg", ".html")):
            assert not ids & set(re.findall(r"(?<![\w.])\w+", content.decode())), name


def test_every_count_of_people_is_rounded_or_redacted(exported):
    counts = {"n", "events", "count", "tp", "fp", "fn", "tn", "excluded", "remaining", "followed"}
    counts |= {"at_risk", "deaths", "missing_n", "missing_events", "invited", "found", "level_n"}
    cells = {
        row[name]
        for path in (exported[1] / "tables").iterdir()
        for row in read_table(exported[1], path.stem)
        for name in counts & set(row)
    }
    assert REDACTED in cells
    assert all(int(cell) % 5 == 0 and cell != "5" for cell in cells - {REDACTED, ""})


def test_only_declared_tables_are_exported_and_the_manifest_lists_every_file(exported):
    project, directory = exported
    contents = read_files(directory)
    manifest = json.loads(contents.pop("manifest.json"))
    assert {item["path"]: item["sha256"] for item in manifest["files"]} == {
        name: hashlib.sha256(content).hexdigest() for name, content in contents.items()
    }
    query = "select table_name from meta.builds where aggregate and released"
    written = {path.stem for path in (directory / "tables").iterdir()}
    assert {"results.metrics", "custom.by_label"} <= written
    assert written <= set(crcrisk.sql(query, project)["table_name"])
    withheld = {item["name"] for item in manifest["withheld"] if "/" not in item["name"]}
    assert withheld == {"custom.by_label.last", "custom.by_label.top"}


def test_each_panel_is_exported_as_svg_and_png_and_each_model_under_its_name(exported):
    project, directory = exported
    panels = list(directory.glob("figures/*.svg"))
    assert len(panels) == (directory / "report.html").read_text().count("<svg") > 15
    for path in panels:
        assert "SIMULATED DATA" in "".join(ElementTree.parse(path).getroot().itertext())
        assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    release = ProjectPaths.from_directory(project).releases.find_release()
    models = set(read_files(directory / "models"))
    assert {"multiscore_final.json", "multiscore_composite.txt.gz"} <= models
    assert models <= set(read_files(release.directory / "models"))


def test_users_text_stays_text(exported):
    _, directory = exported
    page = Page((directory / "report.html").read_text())
    assert page.text.count(MARKUP) >= 2
    assert "img" not in {tag for tag, _ in page.tags}
    codes = read_table(directory, "codelists.codes")
    assert {row["term"] for row in codes if row["phenotype"] == "fit"} == {f"'={MARKUP}"}


def test_table_of_people_declared_aggregate_stops_the_export_and_leaves_nothing(
    copy_release, tmp_path
):
    select = "select person_id as who, count(*) as n from records.people group by 1"
    project = copy_release(build_table_statement("each", select))
    with pytest.raises(CrcriskError, match=r"custom\.each is declared aggregate.*'who'"):
        crcrisk.export(tmp_path / "out", project)
    assert list(tmp_path.iterdir()) == []
    assert not (project / "export_log.jsonl").exists()


def test_directory_in_use_is_unchanged(released_project, tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(CrcriskError, match="new or empty directory"):
        crcrisk.export(tmp_path, released_project)
    assert read_files(tmp_path) == {"notes.txt": b"notes"}


def test_tagged_release_is_exported_under_the_current_policy(
    copy_release, tmp_path, without_charts
):
    project = copy_release()
    crcrisk.tag("submitted", project)
    (project / "crcrisk.toml").write_text("[disclosure]\nsmallest_count = 50\nround_to = 20\n")
    crcrisk.export(tmp_path / "out", project, release="submitted")
    cells = {row["count"] for row in read_table(tmp_path / "out", "results.characteristics")}
    assert all(int(cell) % 20 == 0 and not 0 < int(cell) < 50 for cell in cells - {REDACTED})
