-- The first interval of the US Multi-Society Task Force, 2012 (Lieberman et al.,
-- Gastroenterology 143:844). Serrated polyposis is by the WHO's 2010 counts.
-- key: person_id, exam_date, worst_case
-- kind: internal
with actions (rule, action, min_months, max_months) as (
    values
        ('cancer', 'not_specified', null, null),
        ('serrated polyposis', 'surveillance', 12, 12),
        ('more than 10 adenomas', 'surveillance', 0, 35),
        ('advanced adenoma', 'surveillance', 36, 36),
        ('3 to 10 adenomas', 'surveillance', 36, 36),
        ('large sessile serrated polyp', 'surveillance', 36, 36),
        ('serrated polyp with dysplasia', 'surveillance', 36, 36),
        ('traditional serrated adenoma', 'surveillance', 36, 36),
        ('large hyperplastic polyp', 'not_specified', null, null),
        ('small sessile serrated polyps', 'surveillance', 60, 60),
        ('1 or 2 small tubular adenomas', 'surveillance', 60, 120),
        ('small hyperplastic polyps above the sigmoid', 'not_specified', null, null),
        ('at most small distal hyperplastic polyps', 'surveillance', 120, 120)
),

-- Rules are ordered by interval, so the first match is the shortest.
fired as (
    select
        *,
        case
            when cancers >= 1 then 'cancer'
            when
                (serrated_above_sigmoid >= 5 and large_serrated_above_sigmoid >= 2)
                or (serrated_polyps > 20 and serrated_above_sigmoid >= 1)
                then 'serrated polyposis'
            when adenomas > 10 then 'more than 10 adenomas'
            when large_or_high_grade_adenomas >= 1 or villous_adenomas >= 1 then 'advanced adenoma'
            when adenomas >= 3 then '3 to 10 adenomas'
            when large_sessile_serrated >= 1 then 'large sessile serrated polyp'
            when dysplastic_serrated >= 1 then 'serrated polyp with dysplasia'
            when traditional_serrated_adenomas >= 1 then 'traditional serrated adenoma'
            when large_hyperplastic >= 1 then 'large hyperplastic polyp'
            when sessile_serrated_polyps >= 1 then 'small sessile serrated polyps'
            when adenomas >= 1 then '1 or 2 small tubular adenomas'
            when serrated_above_sigmoid >= 1 then 'small hyperplastic polyps above the sigmoid'
            else 'at most small distal hyperplastic polyps'
        end as rule
    from guidelines.findings
)

select f.person_id, f.exam_date, f.worst_case, a.*
from fired as f
inner join actions as a on f.rule = a.rule
