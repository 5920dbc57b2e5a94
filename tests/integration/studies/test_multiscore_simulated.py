import pytest

from crcrisk.simulate.biobank import simulate_biobank
from tests.integration.composite.projects import create_query_function


def test_simulations_share_their_scores_and_not_their_people(tmp_path):
    first, second = (
        simulate_biobank(tmp_path / str(seed), people=300 * seed, seed=seed) / "data" / "multiscore"
        for seed in (1, 2)
    )
    for name in ("panel.bim", "scores/simulated_known_loci.txt", "scores/SIM0001.txt"):
        assert (first / name).read_text() == (second / name).read_text()
    assert (first / "people.csv").read_text() != (second / "people.csv").read_text()


@pytest.mark.system
def test_the_symptomatic_study_takes_a_composite_that_never_saw_its_people(tmp_path):
    root = simulate_biobank(tmp_path, people=150_000, events_per_person=1)
    settings = root / "crcrisk.toml"
    offered = "offer_to_symptomatic = true"
    settings.write_text(settings.read_text().replace("# offer_to_symptomatic = false", offered))
    query = create_query_function(root)
    selection = query("from multiscore.cohort where study_group = 'selection'")
    symptomatic = query("from symptomatic.design_cohorts")
    assert len(selection) > 1000
    assert set(selection["person_id"]).isdisjoint(symptomatic["person_id"])
    families = query("from genetics.families")
    related = families["family_id"][families["person_id"].isin(symptomatic["person_id"])]
    assert set(families["person_id"][families["family_id"].isin(related)]).isdisjoint(
        selection["person_id"]
    )
    screened = query(
        "from symptomatic_analysis.fit_paper_method "
        "where record = 'screening' and variable = 'composite'"
    )
    assert screened["odds_ratio_upper"].item() > 1 and screened["n"].item() > 1000
    terms = query("from multiscore_analysis.fit_known_loci_composite where record = 'coefficients'")
    assert terms.set_index("term")["odds_ratio_lower"]["composite"] > 1
