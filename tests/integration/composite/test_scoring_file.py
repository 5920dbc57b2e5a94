import gzip
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from crcrisk.errors import CrcriskError
from crcrisk.genetics.scoring.scores import score
from crcrisk.simulate.genotype_files import Variant, write_bed
from crcrisk.studies.modelling.model_file import parse_model
from tests.integration.composite.projects import create_project, create_query_function

PEOPLE, VARIANTS = 900, 40
HEADER = "rsID\tchr_name\tchr_position\teffect_allele\tother_allele\teffect_weight\tis_dominant\n"


def write_scores(directory, weights):
    """Scores of the same variants, each spelling them in another way."""
    row_templates = {
        "plain": "rs{i}\t1\t{at}\tG\tA\t{w}\t",
        "on_ref": "rs{i}\t1\t{at}\tA\tG\t{minus}\t",
        "other_strand": "\t1\t{at}\tC\tT\t{w}\t",
        "by_name": "rs{i}\t\t\tG\t\t{w}\t",
        "dominant": "rs{i}\t1\t{at}\tG\tA\t{w}\tTrue",
    }
    directory.mkdir()
    for (name, row), score_weights in zip(row_templates.items(), weights, strict=True):
        rows = [row.format(i=i + 1, at=100 + i, w=w, minus=-w) for i, w in enumerate(score_weights)]
        header = f"#trait_efo=EFO_1\n#license=Terms of {name}\n{HEADER}"
        (directory / f"{name}.txt").write_text(header + "\n".join(rows) + "\n")
    for name, present_count in (
        ("lacks_a_fifth", 32),
        ("lacks_less", 33),
        ("whole", 40),
        ("lacks_all", 0),
    ):
        rows = [
            f"\t1\t{100 + i + 999 * (i >= present_count)}\tG\tA\t{i % 3 - 1.5}\t\n"
            for i in range(40)
        ]
        (directory / f"{name}.txt").write_text(HEADER + "".join(rows))
    (directory / "broken.txt").write_text("not a scoring file\n")


@pytest.fixture(scope="module", params=["under genetics", "two cohorts"])
def study(tmp_path_factory, request):
    root, random = tmp_path_factory.mktemp("export"), np.random.default_rng(1)
    ids = [f"p{number:03}" for number in range(PEOPLE)]
    calls = random.binomial(2, 0.4, (VARIANTS, PEOPLE)).astype(float)
    weights = random.normal(size=(5, VARIANTS)).round(3)
    write_scores(root / "scores", weights)
    liability = 0.1 * weights.sum(axis=0) @ (calls - 0.8)
    labels = pd.DataFrame(
        {"person_id": ids, "outcome": random.logistic(size=PEOPLE) < liability, "sex": "male"}
    ).assign(age=random.integers(50, 70, PEOPLE))
    calls[random.random(calls.shape) < 0.01] = np.nan
    variants = [Variant("1", 100 + i, f"rs{i + 1}", "A", "G") for i in range(VARIANTS)]
    settings = {"labels": "labels.csv", "model": {"alphas": [0]}}
    library = {"scores": "scores", "genotypes": "panel.bed"}
    first = 0 if request.param == "under genetics" else PEOPLE // 2
    write_bed(root / "panel.bed", ids[first:], [(variants, calls[:, first:])])
    if first:
        write_bed(root / "first.bed", ids[:first], [(variants, calls[:, :first])])
        settings |= library | {"selection_cohort": "first.csv", "selection_genotypes": "first.bed"}
    files = {"labels": labels[first:], "first": labels[:first]}
    return root, create_project(root, files, settings, genetics={} if first else library)


def test_the_library_flow_follows_the_papers_figure(study):
    _, query = study
    dropped = query("select score, status from multiscore.library where status <> 'kept'")
    assert dict(dropped.to_numpy()) == {
        "broken": "unreadable",
        "lacks_a_fifth": "missing_variants",
        "lacks_all": "no_overlap",
    }
    assert list(query("from multiscore.library_flow")["scores_remaining"])[:4] == [9, 8, 7, 7]


def test_scoring_the_file_gives_the_composite_up_to_what_its_header_states(study):
    root, query = study
    (content,) = query("select content from multiscore.scoring_file")["content"]
    (root / "composite.txt.gz").write_bytes(content)
    text = gzip.decompress(content).decode()
    constant = float(re.search(r"(?m)^#constant=(.*)", text)[1])
    ((not_folded, weight),) = re.findall(
        r"##not_folded: (\w+), weight (\S+)\. It has dominant", text
    )
    files = [root / "composite.txt.gz", root / "scores" / f"{not_folded}.txt"]
    rescored = score([root / "panel.bed"], files)
    composite = query("from multiscore.composite").set_index("person_id")["composite"]
    rebuilt = constant + rescored.sums @ [1, float(weight)]
    assert rebuilt == pytest.approx(composite[rescored.person_ids].to_numpy(), abs=1e-6)
    assert rescored.reports[0].overlap == 1
    assert all(
        f"Terms of {name}" in rescored.reports[0].header.licence for name in ("plain", "on_ref")
    )
    assert "\nrs7\t1\t106\tG\tA\t" in text
    assert "scoring_file" in set(query("from multiscore.notes")["topic"])


def test_another_project_validates_the_model_with_its_scoring_file(study, tmp_path):
    root, query = study
    (content,) = query("select content from multiscore.scoring_file")["content"]
    (text,) = query("select json from results.models where model = 'final'")["json"]
    (tmp_path / "multiscore_composite.txt.gz").write_bytes(content)
    (tmp_path / "theirs.json").write_text(text)
    settings = {
        "scores": str(root / "scores"),
        "genotypes": str(root / "panel.bed"),
        "labels": str(root / "labels.csv"),
        "validate_models": "theirs.json",
    }
    other_project = create_project(tmp_path, {}, settings, seed=2)
    composites = "from multiscore.cohort join multiscore.composite using (person_id)"
    rows = query(composites).set_index("person_id").loc[other_project(composites)["person_id"]]
    assert np.abs(rows["composite"].to_numpy() - other_project(composites)["composite"]).max() > 0.1
    aucs = "from results.metrics where model = 'theirs' and metric = 'auc'"
    assert other_project(aucs).set_index("split")["estimate"]["all"] == pytest.approx(
        roc_auc_score(rows["outcome"], parse_model(text).predict(rows))
    )

    (tmp_path / "theirs.json").write_text(re.sub(r"composite_\w+", "composite_0", text))
    with pytest.raises(CrcriskError, match="needs the composite that it was fitted with"):
        create_query_function(tmp_path)(aucs)
