-- The first interval of the US Multi-Society Task Force, 2020 (Gupta et al., Gastroenterology
-- 158:1131, tables 4 and 5). Adenomas and sessile serrated polyps are counted separately.
-- key: person_id, exam_date, worst_case
-- kind: internal
with actions (rule, action, min_months, max_months) as (
    values
        ('cancer', 'not_specified', null, null),
        ('piecemeal removal at 20 mm or more', 'site_check', 6, 6),
        ('more than 10 adenomas', 'surveillance', 12, 12),
        ('more than 10 sessile serrated polyps', 'not_specified', null, null),
        ('more than 20 hyperplastic polyps', 'not_specified', null, null),
        ('advanced adenoma', 'surveillance', 36, 36),
        ('5 to 10 adenomas', 'surveillance', 36, 36),
        ('large sessile serrated polyp', 'surveillance', 36, 36),
        ('serrated polyp with dysplasia', 'surveillance', 36, 36),
        ('traditional serrated adenoma', 'surveillance', 36, 36),
        ('5 to 10 sessile serrated polyps', 'surveillance', 36, 36),
        ('3 or 4 small tubular adenomas', 'surveillance', 36, 60),
        ('3 or 4 small sessile serrated polyps', 'surveillance', 36, 60),
        ('large hyperplastic polyp', 'surveillance', 36, 60),
        ('1 or 2 small sessile serrated polyps', 'surveillance', 60, 120),
        ('1 or 2 small tubular adenomas', 'surveillance', 84, 120),
        ('at most small hyperplastic polyps', 'surveillance', 120, 120)
),

-- Rules are ordered by interval, so the first match is the shortest.
fired as (
    select
        *,
        case
            when cancers >= 1 then 'cancer'
            when very_large_piecemeal_neoplasms >= 1 then 'piecemeal removal at 20 mm or more'
            when adenomas > 10 then 'more than 10 adenomas'
            when sessile_serrated_polyps > 10 then 'more than 10 sessile serrated polyps'
            when hyperplastic_polyps > 20 then 'more than 20 hyperplastic polyps'
            when large_or_high_grade_adenomas >= 1 or villous_adenomas >= 1 then 'advanced adenoma'
            when adenomas >= 5 then '5 to 10 adenomas'
            when large_sessile_serrated >= 1 then 'large sessile serrated polyp'
            when dysplastic_serrated >= 1 then 'serrated polyp with dysplasia'
            when traditional_serrated_adenomas >= 1 then 'traditional serrated adenoma'
            when sessile_serrated_polyps >= 5 then '5 to 10 sessile serrated polyps'
            when adenomas >= 3 then '3 or 4 small tubular adenomas'
            when sessile_serrated_polyps >= 3 then '3 or 4 small sessile serrated polyps'
            when large_hyperplastic >= 1 then 'large hyperplastic polyp'
            when sessile_serrated_polyps >= 1 then '1 or 2 small sessile serrated polyps'
            when adenomas >= 1 then '1 or 2 small tubular adenomas'
            else 'at most small hyperplastic polyps'
        end as rule
    from guidelines.findings
)

select f.person_id, f.exam_date, f.worst_case, a.*
from fired as f
inner join actions as a on f.rule = a.rule
