"""Compare two releases. The result has counts, and never a person's id."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crcrisk.display import format_table
from crcrisk.engine.release.releases import Release
from crcrisk.engine.sql.database import Connection, count_rows, fetch_rows, open_connection
from crcrisk.engine.sql.quoting import quote_literal, quote_table_name
from crcrisk.errors import CrcriskError
from crcrisk.project.paths import ProjectPaths
from crcrisk.project.summary import read_built_studies

type Rows = list[dict[str, Any]]

# The earlier release is attached as catalog `a`, and the later one as `b`.
_FILE_CHANGES = """
    -- An older release records only file names, and a newer one project-relative paths.
    with formats as (
        select exists (from a.meta.inputs where '/' in file)
            and exists (from b.meta.inputs where '/' in file) as has_paths
    ), files as (
        select is_new, input, if(has_paths, file, parse_filename(file)) as file,
            list(signature order by signature) as signatures
        from formats, (
            select false as is_new, input, file, signature from a.meta.inputs where present
            union all select true, input, file, signature from b.meta.inputs where present
        ) group by all
    )
    select input || ': ' || file as input,
        if(count(*) = 2, 'changed', if(bool_or(is_new), 'added', 'removed')) as change
    from files group by files.input, file
    having count(*) = 1 or count(distinct signatures) = 2 order by all
"""
_CODE_CHANGES = """
    select 'code list: ' || phenotype as input,
        count_if(added) || ' codes added, ' || count_if(not added) || ' removed' as change
    from (
        select phenotype, system, code, bool_or(added) as added
        from (
            select phenotype, system, code, false as added from a.codelists.codes
            union select phenotype, system, code, true from b.codelists.codes
        )
        group by all having count(*) = 1
    ) group by phenotype order by all
"""
_SETTING_CHANGES = """
    select 'setting: ' || setting as input,
        coalesce(a.value, 'unset') || ' -> ' || coalesce(b.value, 'unset') as change
    from a.meta.settings as a full join b.meta.settings as b using (setting)
    where a.value is distinct from b.value order by all
"""
_VERSION_CHANGE = """
    select 'crcrisk' as input, old || ' -> ' || new as change
    from (select arg_max(crcrisk_version, built_at) as old from a.meta.builds),
        (select arg_max(crcrisk_version, built_at) as new from b.meta.builds)
    where old <> new
"""
_EDITED_QUERIES = """
    select table_name, a.query, b.query
    from a.meta.builds as a full join b.meta.builds as b using (table_name)
    where a.query is distinct from b.query order by all
"""
_STATUS_CHANGES = """
    select $1 as study, coalesce(a.status, '(absent)') as before,
        coalesce(b.status, '(absent)') as after, count(*) as people,
        count(*) filter (a.index_date <> b.index_date) as with_new_index_date
    from {} as a full join {} as b on a.person_id = b.person_id
    where (a.status is distinct from b.status or a.index_date <> b.index_date)
        and (a.status in ('case', 'control') or b.status in ('case', 'control'))
    group by all order by people desc, before, after
"""
# The empty SELECT adds `horizon` to the metrics of a release that has no such column.
_FINAL_ESTIMATES = """(
    select study, concat('test ', metric, ' at ' || printf('%g', horizon)) as name, estimate
    from (from {0}.results.metrics union all by name select null::double as horizon where false)
    where model = 'final' and split = 'test' and subgroup = 'all'
        and metric in ('auc', 'adjusted_auc', 'brier', 'calibration_slope', 'observed_expected')
    union all select study, 'coefficient ' || term, estimate from {0}.results.coefficients
    where model = 'final'
)"""
_ESTIMATE_CHANGES = f"""
    select study, name, a.estimate as before, b.estimate as after
    from {_FINAL_ESTIMATES.format("a")} as a
    full join {_FINAL_ESTIMATES.format("b")} as b using (study, name)
    where coalesce(abs(a.estimate - b.estimate) > 1e-9, a.estimate is distinct from b.estimate)
    order by study, name
"""
_PURGED = "(purged)"
_MEMBER_STATUSES = ("case", "control", _PURGED)


@dataclass(frozen=True, repr=False)
class ReleaseDiff:
    """The differences between two releases. It prints as `crcrisk diff` does."""

    before: str
    """The id of the first release."""
    after: str
    """The id of the second release."""
    inputs: Rows = field(default_factory=list)
    """Changed files, code lists, settings and queries: `input` and `change`."""
    moves: Rows = field(default_factory=list)
    """Counts of past or present cohort members whose status or index date changed."""
    estimates: Rows = field(default_factory=list)
    """Changed coefficients and test metrics of each final model."""
    purged: list[str] = field(default_factory=list)
    """Those of the two releases from which withdrawn people have been purged."""

    def count_entered(self, study: str) -> int:
        """Count the people who are in the cohort of `study` only in the second release."""
        return self._count_moves(study, "after", "before")

    def count_left(self, study: str) -> int:
        """Count the people who are in the cohort of `study` only in the first release."""
        return self._count_moves(study, "before", "after")

    def _count_moves(self, study: str, member_side: str, other_side: str) -> int:
        return sum(
            move["people"]
            for move in self.moves
            if move["study"] == study
            and move[member_side] in _MEMBER_STATUSES
            and move[other_side] not in _MEMBER_STATUSES
        )

    def __repr__(self) -> str:
        blocks = [f"From release {self.before} to {self.after}"]
        blocks += [
            f"Release {release_id} has been purged: the rows of people who withdrew are deleted, "
            f"so its former cohort members have the status {_PURGED}."
            for release_id in self.purged
        ]
        if len(self.purged) > 1:
            blocks.append("Purged people cannot be matched, so only their net change is counted.")
        blocks.append(
            format_table(["Input", "Change"], [row.values() for row in self.inputs], "<<")
            if self.inputs
            else "No file, code list, setting or query changed."
        )
        for study in dict.fromkeys(move["study"] for move in self.moves):
            moves = [list(move.values())[1:] for move in self.moves if move["study"] == study]
            headers = ["Status before", "Status after", "People", "With a new index date"]
            blocks += [
                f"The {study} cohort: {self.count_entered(study):,} entered and "
                f"{self.count_left(study):,} left.",
                format_table(headers, moves, "<<>>"),
            ]
        if not self.moves:
            subject = "Nobody else" if self.purged else "Nobody"
            blocks.append(f"{subject} entered or left a cohort.")
        headers = ["Study", "Final model", "Before", "After", "Change"]
        blocks.append(
            format_table(headers, map(_format_estimate_change, self.estimates), "<<>>>")
            if self.estimates
            else "No estimate of a final model changed."
        )
        return "\n\n".join(blocks)


def diff(
    before: str | None = None, after: str | None = None, project: Path | str = "."
) -> ReleaseDiff:
    """Compare the inputs, cohorts and final models of two releases, each named by tag or id.

    `after` defaults to the current release, and `before` to the one that precedes `after`.
    """
    releases = ProjectPaths.from_directory(project).releases
    new = releases.find_release(after)
    earlier = [r for r in releases.list_releases() if r.manifest.sequence < new.manifest.sequence]
    if not before and not earlier:
        raise CrcriskError(f"There is no release before {new.id} to compare it with.")
    old = releases.find_release(before) if before else earlier[-1]
    purged = list({release.id: None for release in (old, new) if release.manifest.purged})
    if old.id == new.id:
        return ReleaseDiff(old.id, new.id, purged=purged)
    old_studies, new_studies = _read_studies(old), _read_studies(new)
    with open_connection() as connection:
        connection.execute(f"attach {quote_literal(old.database)} as a (read_only)")
        connection.execute(f"attach {quote_literal(new.database)} as b (read_only)")
        inputs = [
            row
            for select in (_FILE_CHANGES, _CODE_CHANGES, _SETTING_CHANGES, _VERSION_CHANGE)
            for row in fetch_rows(connection, select)
        ]
        inputs += _compare_queries(connection)
        inputs += [
            {"input": f"study: {name}", "change": "added" if name in new_studies else "removed"}
            for name in sorted(old_studies.keys() ^ new_studies.keys())
        ]
        moves = [
            move
            for name, study in new_studies.items()
            if name in old_studies
            for move in _compare_cohorts(connection, old_studies[name], study)
        ]
        estimates = fetch_rows(connection, _ESTIMATE_CHANGES)
    return ReleaseDiff(old.id, new.id, inputs, moves, estimates, purged)


def _read_studies(release: Release) -> dict[str, dict[str, Any]]:
    """Return the release's studies by name, each with `purged_count`: deleted cohort rows."""
    with release.connect() as connection:
        built = dict(connection.execute("select table_name, row_count from meta.builds").fetchall())
        studies = read_built_studies(connection)
        for study in studies:
            row_count = count_rows(connection, f"from {quote_table_name(study['cohort_table'])}")
            study["purged_count"] = built[study["cohort_table"]] - row_count
        return {study["study"]: study for study in studies}


def _compare_cohorts(connection: Connection, old: dict[str, Any], new: dict[str, Any]) -> Rows:
    # The empty SELECT adds index_date to the eligibility of a study that has none.
    sides = [
        f"(from {catalog}.{quote_table_name(study['eligibility_table'])} "
        "union all by name select null::date as index_date where false)"
        for catalog, study in (("a", old), ("b", new))
    ]
    moves = fetch_rows(connection, _STATUS_CHANGES.format(*sides), new["study"])
    if net_count := old["purged_count"] - new["purged_count"]:
        before, after = (_PURGED, "(absent)") if net_count > 0 else ("(absent)", _PURGED)
        move = {"study": new["study"], "before": before, "after": after, "people": abs(net_count)}
        moves.append(move | {"with_new_index_date": 0})
    return moves


def _compare_queries(connection: Connection) -> Rows:
    """List the queries that differ in more than comments and layout."""
    from crcrisk.engine.sql.parse_cache import parse_query

    changes = []
    for table, old, new in connection.execute(_EDITED_QUERIES).fetchall():
        if not (old and new):
            changes.append({"input": f"query: {table}", "change": "added" if new else "removed"})
        elif parse_query(old, table).canonical != parse_query(new, table).canonical:
            changes.append({"input": f"query: {table}", "change": "changed"})
    return changes


def _format_estimate_change(row: dict[str, Any]) -> list[str]:
    before, after = row["before"], row["after"]
    values = ["absent" if value is None else f"{value:.4f}" for value in (before, after)]
    change = "" if before is None or after is None else f"{after - before:+.4f}"
    return [row["study"], row["name"], *values, change]
