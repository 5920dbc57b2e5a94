-- What each guideline recommends after each baseline exam.
-- key: person_id, exam_date, guideline
-- columns:
--   person_id: The person.
--   exam_date: The day of the exam.
--   guideline: usmstf_2012, usmstf_2020, bsg_2020 or esge_2020.
--   action: surveillance, site_check, no_surveillance, not_specified where the guideline has no
--     row, or undetermined where a missing value could change the answer.
--   min_months: The earliest that the next colonoscopy is due.
--   max_months: The latest that it is due.
--   rule: The rule that applied. If undetermined, the least and most strict that could apply.
--   high_risk: True for a site check, or surveillance that may be due within 36 months. Null
--     where the action is not_specified or undetermined.
with answers as (
    select
        'usmstf_2012' as guideline,
        *
    from guidelines.usmstf_2012
    union all
    select
        'usmstf_2020' as guideline,
        *
    from guidelines.usmstf_2020
    union all
    select
        'bsg_2020' as guideline,
        *
    from guidelines.bsg_2020
    union all
    select
        'esge_2020' as guideline,
        *
    from guidelines.esge_2020
),

compared as (
    select
        mildest.*,
        worst.rule as worst_rule,
        mildest.action = worst.action
        and coalesce(mildest.min_months, -1) = coalesce(worst.min_months, -1)
        and coalesce(mildest.max_months, -1) = coalesce(worst.max_months, -1) as settled
    from answers as mildest
    inner join answers as worst
        on
            mildest.person_id = worst.person_id
            and mildest.exam_date = worst.exam_date
            and mildest.guideline = worst.guideline
    where not mildest.worst_case and worst.worst_case
)

select
    person_id,
    exam_date,
    guideline,
    case when settled then action else 'undetermined' end as action,
    case when settled then min_months end as min_months,
    case when settled then max_months end as max_months,
    case when settled then rule else 'between: ' || rule || '; and: ' || worst_rule end as rule,
    case
        when settled and action <> 'not_specified' then coalesce(min_months <= 36, false)
    end as high_risk
from compared
