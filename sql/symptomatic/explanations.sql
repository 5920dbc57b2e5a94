-- Notes that `crcrisk explain` prints: why a person's first symptom did not set the index date.
-- key: person_id
-- columns:
--   reason: A short label.
--   description: The rule that applies.
--   record_date: The date of the records behind it.
with first_symptoms as (
    select person_id, min(event_date) as record_date
    from symptomatic.symptoms
    group by person_id
)

select
    f.person_id,
    'symptom passed over' as reason,
    f.record_date,
    concat(
        'The index date is that of the first symptom at age ', s.minimum_age, ' or over',
        case when d.after_recruitment then ', after recruitment' else '' end,
        case when d.within_registration then ', while registered' else '' end,
        case
            when d.washout_days = 0 then ''
            else concat(', over ', d.washout_days, ' days after the one before')
        end,
        '.'
    ) as description
from first_symptoms as f
inner join symptomatic.eligibility as e on f.person_id = e.person_id
cross join settings.symptomatic as s
cross join settings.chosen_design as chosen
inner join settings.designs as d on chosen.design = d.design
where f.record_date is distinct from e.index_date
