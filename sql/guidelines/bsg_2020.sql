-- The first interval of the BSG, ACPGBI and Public Health England, 2020 (Rutter et al., Gut
-- 69:201). En bloc removal is assumed to have clear margins.
-- key: person_id, exam_date, worst_case
-- kind: internal
with actions (rule, action, min_months, max_months) as (
    values
        ('cancer', 'not_specified', null, null),
        ('piecemeal non-pedunculated polyp of 20 mm or more', 'site_check', 2, 6),
        ('non-pedunculated polyp of 20 mm or more', 'surveillance', 36, 36),
        ('5 or more premalignant polyps', 'surveillance', 36, 36),
        ('2 or more premalignant polyps with one advanced', 'surveillance', 36, 36),
        ('no high-risk finding', 'no_surveillance', null, null)
),

-- Rules are ordered by interval, so the first match is the shortest.
fired as (
    select
        *,
        case
            when cancers >= 1 then 'cancer'
            when very_large_stalkless_piecemeal >= 1
                then 'piecemeal non-pedunculated polyp of 20 mm or more'
            when very_large_stalkless >= 1 then 'non-pedunculated polyp of 20 mm or more'
            when premalignant_polyps >= 5 then '5 or more premalignant polyps'
            when
                premalignant_polyps >= 2
                and large_or_high_grade_adenomas + large_serrated + dysplastic_serrated >= 1
                then '2 or more premalignant polyps with one advanced'
            else 'no high-risk finding'
        end as rule
    from guidelines.findings
)

select f.person_id, f.exam_date, f.worst_case, a.*
from fired as f
inner join actions as a on f.rule = a.rule
