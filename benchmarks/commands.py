"""Every command as a whole process, and its Python function in a warm one, small and large.

python -m benchmarks.commands [--people 25000 400000]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import crcrisk
from benchmarks.timing import CRCRISK, time_process

SIZES = (25_000, 400_000)
SEED = 77
"""Neither the sizes nor the seed are the demo's."""
CASES = Path(__file__).parents[1] / "tests" / "cases"
_WARM_UP_PEOPLE = 24_000


class Job(NamedTuple):
    label: str
    arguments: list[str]
    call: Callable[[], object]


def change_cohort_setting(root: Path) -> None:
    settings = root / "crcrisk.toml"
    settings.write_text(settings.read_text().replace("# minimum_age = 40", "minimum_age = 50"))


def iter_project_jobs(people: int) -> Iterator[Job]:
    """Yield the jobs of a project of `people` in the working directory, in dependency order."""
    yield Job(
        "simulate",
        ["simulate", ".", f"--people={people}", f"--seed={SEED}"],
        lambda: crcrisk.simulate_biobank(".", people=people, seed=SEED),
    )
    yield Job(
        "init",
        ["init", "../new", "--ukb=data/ukb", "--genotypes=data/genotypes"],
        lambda: crcrisk.init("../new", ukb="data/ukb", genotypes=["data/genotypes"]),
    )
    yield Job("run, from nothing", ["run"], crcrisk.run)
    yield Job("run, nothing stale", ["run"], crcrisk.run)
    query, column = "from symptomatic.attrition", "results.coefficients.estimate"
    yield Job("sql", ["sql", query], lambda: crcrisk.sql(query))
    person = crcrisk.sql("select min(person_id) as id from symptomatic.cohort")["id"].item()
    yield Job("explain", ["explain", person], lambda: crcrisk.explain(person))
    yield Job("lineage", ["lineage", column], lambda: crcrisk.lineage(column))
    yield Job("export", ["export", "../export"], lambda: crcrisk.export("../export"))
    yield Job("tag", ["tag", "paper"], lambda: crcrisk.tag("paper"))
    yield Job("test", ["test", str(CASES)], lambda: crcrisk.test(cases=[CASES]))
    change_cohort_setting(Path())
    yield Job("run, a cohort's setting changed", ["run"], crcrisk.run)
    yield Job("diff", ["diff"], crcrisk.diff)
    with Path("data/ukb/withdrawals.txt").open("a") as file:
        print(person, file=file)
    yield Job("run, a person withdrew", ["run"], crcrisk.run)
    yield Job("purge, two releases", ["purge"], crcrisk.purge)


def iter_file_jobs() -> Iterator[Job]:
    """Yield the jobs that need no project, on files of the project in the working directory."""
    genotypes, scores = "data/genotypes", "data/scores/simulated_crc.txt"
    yield Job(
        "score",
        ["score", "--genotypes", genotypes, "--scores", scores, "--out=../scores.tsv"],
        lambda: crcrisk.score_to_file(genotypes, scores, "../scores.tsv"),
    )
    polyps = "data/tables/polyps.csv"
    yield Job(
        "guidelines",
        ["guidelines", polyps, "--out=../advice.csv"],
        lambda: crcrisk.apply_guidelines(polyps, "../advice.csv"),
    )
    model, cohort, risks = "models/symptomatic_final.json", "../cohort.csv", "../risks.csv"
    crcrisk.sql("from symptomatic.cohort").to_csv(cohort, index=False)
    yield Job(
        "predict",
        ["predict", model, cohort, "--out", risks],
        lambda: crcrisk.predict(model, cohort, risks),
    )
    yield Job(
        "validate",
        ["validate", risks, "--outcome=outcome", "--risk=risk", "--out=.."],
        lambda: crcrisk.write_validation_report(
            crcrisk.validate(risks, "outcome", ["risk"], out=".."), ".."
        ),
    )
    library = "from multiscore.scores join (select person_id, outcome from multiscore.cohort)"
    crcrisk.sql(f"{library} using (person_id)").to_csv("../library.csv", index=False)
    yield Job(
        "combine",
        ["combine", "../library.csv", "--outcome=outcome", "--out=.."],
        lambda: crcrisk.combine("../library.csv", "outcome", ".."),
    )


def time_command(job: Job) -> float:
    return time_process([CRCRISK, *job.arguments]).wall_seconds


def time_function(job: Job) -> float:
    started = time.perf_counter()
    job.call()
    return time.perf_counter() - started


def time_jobs(people: int, time_job: Callable[[Job], float]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        (root := Path(directory) / "project").mkdir()
        with chdir(root):
            return {
                job.label: time_job(job)
                for jobs in (iter_project_jobs(people), iter_file_jobs())
                for job in jobs
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="+", default=SIZES)
    sizes = parser.parse_args().people
    print(f"--help: {time_process([CRCRISK, '--help'], repeats=3)}")
    time_jobs(_WARM_UP_PEOPLE, time_function)
    for people in sizes:
        commands, functions = time_jobs(people, time_command), time_jobs(people, time_function)
        print(f"\n{f'{people:,} people':<34}{'command':>10}{'function':>10}")
        for label, seconds in commands.items():
            print(f"{label:<34}{seconds:>8.2f} s{functions[label]:>8.2f} s", flush=True)


if __name__ == "__main__":
    main()
