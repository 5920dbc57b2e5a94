-- The follow-up weights, with a column for each guideline.
-- key: person_id
-- columns:
--   usmstf_2012_weight: The weight by the groups of USMSTF 2012.
--   usmstf_2020_weight: The weight by the groups of USMSTF 2020.
--   bsg_2020_weight: The weight by the groups of BSG 2020.
--   esge_2020_weight: The weight by the groups of ESGE 2020.
select
    person_id,
    max(case when guideline = 'usmstf_2012' then weight end) as usmstf_2012_weight,
    max(case when guideline = 'usmstf_2020' then weight end) as usmstf_2020_weight,
    max(case when guideline = 'bsg_2020' then weight end) as bsg_2020_weight,
    max(case when guideline = 'esge_2020' then weight end) as esge_2020_weight
from surveillance.follow_up_weights
group by person_id
