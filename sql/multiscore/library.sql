-- Every score on offer, with the first reason that keeps it from the composite.
-- key: score
-- kind: aggregate
-- columns:
--   status: A reason from `multiscore.library_flow`, or `kept`.
--   in_validation_cohort: Whether it was developed on the validation cohort; null if unknown.
with traits as (
    select
        c.score,
        bool_or(t.kind = 'colorectal') as colorectal,
        bool_or(t.kind = 'broader') as broader
    from multiscore.library_candidates as c
    cross join settings.multiscore_traits as t
    where contains('|' || c.trait_ids || '|', '|' || t.trait_id || '|')
    group by c.score
),

overlaps_cohort as (
    select
        c.score,
        case
            when bool_or(contains('|' || c.development_cohorts || '|', '|' || v.cohort || '|'))
                then true
            when bool_and(c.cohorts_complete) then false
        end as in_validation_cohort
    from multiscore.library_candidates as c
    cross join settings.validation_cohorts as v
    group by c.score
),

-- Old and home-made files have no trait id, so their own words must do. Another project's composite
-- is known by its name.
described as (
    select
        *,
        regexp_matches(score, '^composite_[0-9a-f]{16}$')
        or trait_ids is null and regexp_matches(
            lower(trait), '(colorectal|colon|rectal|rectum|bowel) (cancer|carcinoma)|^crc$'
        ) as named_colorectal
    from multiscore.library_candidates
)

select
    c.score,
    c.trait,
    c.trait_ids,
    c.overlap,
    c.licence,
    o.in_validation_cohort,
    case
        when c.is_unreadable then 'unreadable'
        when c.overlap = 0 then 'no_overlap'
        when c.is_set_aside or round(1 - c.overlap, 9) >= s.max_missing then 'missing_variants'
        when round(c.missing_share, 9) >= s.max_missing then 'missing_values'
        when t.colorectal or c.named_colorectal then 'colorectal_cancer'
        when t.broader then 'broader_gut_cancer'
        when c.compared_as is not null then 'compared_with'
        when o.in_validation_cohort then 'developed_on_validation_cohort'
        else 'kept'
    end as status
from described as c
cross join settings.multiscore as s
left join traits as t on c.score = t.score
left join overlaps_cohort as o on c.score = o.score
