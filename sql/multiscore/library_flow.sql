-- How many scores each rule removes from the library, as in the paper's Figure 2.
-- key: step
-- kind: aggregate
-- columns:
--   step: The rule's place in the order, from 1.
--   reason: The status of the scores that it removes.
--   scores_dropped: Scores for which this is the first reason.
--   scores_remaining: Scores left after it.
with steps as (
    select listed.step, listed.reason
    from (
        values
            (1, 'unreadable'),
            (2, 'no_overlap'),
            (3, 'missing_variants'),
            (4, 'missing_values'),
            (5, 'colorectal_cancer'),
            (6, 'broader_gut_cancer'),
            (7, 'compared_with'),
            (8, 'developed_on_validation_cohort')
    ) as listed (step, reason)
),

counts as (
    select status, count(*) as scores from multiscore.library
    group by status
)

select
    s.step,
    s.reason,
    coalesce(c.scores, 0) as scores_dropped,
    cast(
        (select count(*) from multiscore.library)
        - sum(coalesce(c.scores, 0)) over (order by s.step) as bigint
    ) as scores_remaining
from steps as s
left join counts as c on s.reason = c.status
