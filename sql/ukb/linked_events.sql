-- Hospital, cancer registry and death records as events.
-- kind: bulk, internal
-- columns:
--   value: Always null: these records have no test results.
--   unit: Always null.
with episodes as (
    select person_id, ins_index, min(episode_date) as episode_date, min(provider) as provider
    from ukb.hesin
    group by person_id, ins_index
),

hospital_codes as (
    select person_id, ins_index, 'icd10' as system, icd10 as code, cast(null as date) as record_date
    from ukb.hesin_diag
    where icd10 is not null
    union all
    select person_id, ins_index, 'icd9' as system, icd9 as code, cast(null as date) as record_date
    from ukb.hesin_diag
    where icd9 is not null
    union all
    select person_id, ins_index, 'opcs4' as system, opcs4 as code, operation_date as record_date
    from ukb.hesin_oper
),

causes_of_death as (
    select person_id, icd10 as code from ukb.death_cause
    union distinct
    select person_id, code from ukb.participant_codes
    where source = 'death'
),

linked as (
    select
        c.person_id,
        coalesce(c.record_date, e.episode_date) as event_date,
        'hospital' as source,
        c.system,
        c.code,
        e.provider
    from hospital_codes as c
    left join episodes as e on c.person_id = e.person_id and c.ins_index = e.ins_index
    union all
    select c.person_id, d.death_date, 'death' as source, 'icd10' as system, c.code, null as provider
    from causes_of_death as c
    left join ukb.deaths as d on c.person_id = d.person_id
    union all
    select person_id, event_date, source, system, code, null as provider
    from ukb.participant_codes
    where source <> 'death'
)

select
    person_id,
    event_date,
    source,
    system,
    code,
    cast(null as double) as value,
    cast(null as varchar) as unit,
    provider
from linked
