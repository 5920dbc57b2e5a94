-- Notes on the inputs, for results.notes. The topic `no_model` prevents the fit.
-- kind: internal
-- columns:
--   topic: What the note is about.
--   code: A stable identifier of the note.
--   note: Its text.
with inputs as (
    select
        s.pooled,
        (select count(*) from phenotypes.linked_cancers) as linked_sources,
        (select count(case when not e.found_polyp then 1 end) from surveillance.exams as e)
            as clear_exams
    from settings.surveillance as s
)

select
    'pooled' as topic,
    'pooled_table' as code,
    'The patients come as one row each. Their outcome and follow-up are as that table gives them, '
    || 'and the guidelines see their adenomas but no serrated polyp.' as note
from inputs
where pooled
union all
select
    'linked_records' as topic,
    'no_linked_cancers' as code,
    'No hospital or registry record has a colorectal cancer, so one that no exam found may be '
    || 'missed.' as note
from inputs
where not pooled and linked_sources = 0
union all
select
    'no_model' as topic,
    'only_exams_with_polyps' as code,
    'Every exam found a polyp, so those that found none seem to be missing, and with them most '
    || 'controls. Risks would be far too high. Add a table of all colonoscopies.' as note
from inputs
where not pooled and clear_exams = 0
union all
select
    'follow_up' as topic,
    'group_not_followed' as code,
    'Nobody in the ' || risk_group || ' group of `' || guideline || '` was followed up, so no '
    || 'weight can stand for them.' as note
from surveillance.follow_up_rates
where followed = 0
