-- The cohort under the paper's design: the baseline may precede recruitment, and a hereditary
-- syndrome excludes whenever it is recorded.
-- key: person_id
with excluded as (
    select person_id from surveillance.exclusions
    where reason <> 'before_recruitment'
    union
    select h.person_id
    from surveillance.syndromes as h
    cross join settings.surveillance as s
    where not s.pooled
),

members as (
    select f.*
    from surveillance.features as f
    left join excluded as e on f.person_id = e.person_id
    where e.person_id is null
)

select *  -- noqa: RF02
from members  -- noqa: ST11
left join surveillance.own_predictors using (person_id)  -- noqa: ST11
left join surveillance.further_columns using (person_id)  -- noqa: ST11
