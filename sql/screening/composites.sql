-- The multi-score composite of the people whose outcomes and relatives had no part in selecting it.
-- It is empty unless 95% of the cohort were scored, because a library that was scored on a
-- case-control sample makes having a composite a predictor of cancer.
-- key: person_id
-- kind: internal
with members as (
    select e.person_id, c.composite, c.is_held_out
    from screening.eligibility as e
    left join composite.held_out as c on e.person_id = c.person_id
    where e.status in ('case', 'control')
),

coverage as (
    select count(composite) >= 0.95 * count(*) as is_complete from members
)

select m.person_id, m.composite
from members as m
cross join coverage as c
where c.is_complete and m.is_held_out
