-- The outcome, the packaged predictors and the guidelines' verdicts of each adenoma patient.
-- key: person_id
-- kind: internal
-- columns:
--   outcome: 1 for advanced neoplasia after the baseline and by the window's end, else 0.
--   usmstf_2012: High risk by the US Multi-Society Task Force, 2012; null if unclassified.
--   usmstf_2020: High risk by the US Multi-Society Task Force, 2020; null if unclassified.
--   bsg_2020: High risk by the BSG, ACPGBI and Public Health England; null if unclassified.
--   esge_2020: High risk by the ESGE; null if unclassified.
with verdicts as (
    select
        person_id,
        bool_or(case when guideline = 'usmstf_2012' then high_risk end) as usmstf_2012,
        bool_or(case when guideline = 'usmstf_2020' then high_risk end) as usmstf_2020,
        bool_or(case when guideline = 'bsg_2020' then high_risk end) as bsg_2020,
        bool_or(case when guideline = 'esge_2020' then high_risk end) as esge_2020
    from guidelines.recommendations
    group by person_id
)

select
    f.person_id,
    f.index_date,
    case when f.is_case then 1 else 0 end as outcome,
    f.outcome_date,
    p.* exclude (person_id),  -- noqa: RF02
    v.usmstf_2012,
    v.usmstf_2020,
    v.bsg_2020,
    v.esge_2020,
    f.pathology_incomplete
from surveillance.follow_up as f
inner join surveillance.predictors as p on f.person_id = p.person_id
left join verdicts as v on f.person_id = v.person_id
