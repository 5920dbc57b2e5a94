-- The first interval of the European Society of Gastrointestinal Endoscopy, 2020 (Hassan et al.,
-- Endoscopy 52:687).
-- key: person_id, exam_date, worst_case
-- kind: internal
with actions (rule, action, min_months, max_months) as (
    values
        ('cancer', 'not_specified', null, null),
        ('piecemeal removal at 20 mm or more', 'site_check', 3, 6),
        ('large or high-grade adenoma', 'surveillance', 36, 36),
        ('5 or more adenomas', 'surveillance', 36, 36),
        ('large serrated polyp', 'surveillance', 36, 36),
        ('serrated polyp with dysplasia', 'surveillance', 36, 36),
        ('no finding that needs surveillance', 'no_surveillance', null, null)
),

-- Rules are ordered by interval, so the first match is the shortest.
fired as (
    select
        *,
        case
            when cancers >= 1 then 'cancer'
            when very_large_piecemeal >= 1 then 'piecemeal removal at 20 mm or more'
            when large_or_high_grade_adenomas >= 1 then 'large or high-grade adenoma'
            when adenomas >= 5 then '5 or more adenomas'
            when large_serrated >= 1 then 'large serrated polyp'
            when dysplastic_serrated >= 1 then 'serrated polyp with dysplasia'
            else 'no finding that needs surveillance'
        end as rule
    from guidelines.findings
)

select f.person_id, f.exam_date, f.worst_case, a.*
from fired as f
inner join actions as a on f.rule = a.rule
