-- The rows of every clinical table in one schema. Conversions differ in which table they put a
-- code in, so all the tables are read alike.
-- kind: view, internal
select
    'condition_occurrence' as cdm_table,
    person_id,
    condition_start_date as event_date,
    condition_concept_id as concept_id,
    condition_source_concept_id as source_concept_id,
    condition_source_value as source_value,
    condition_type_concept_id as type_concept_id,
    visit_occurrence_id,
    cast(null as double) as value_as_number,
    cast(null as bigint) as unit_concept_id,
    cast(null as varchar) as unit_source_value,
    cast(null as bigint) as value_concept_id,
    condition_status_concept_id as qualifier_concept_id
from omop.condition_occurrence
union all
select
    'observation' as cdm_table,
    person_id,
    observation_date as event_date,
    observation_concept_id as concept_id,
    observation_source_concept_id as source_concept_id,
    observation_source_value as source_value,
    observation_type_concept_id as type_concept_id,
    visit_occurrence_id,
    value_as_number,
    unit_concept_id,
    unit_source_value,
    value_as_concept_id as value_concept_id,
    qualifier_concept_id
from omop.observation
union all
select
    'procedure_occurrence' as cdm_table,
    person_id,
    procedure_date as event_date,
    procedure_concept_id as concept_id,
    procedure_source_concept_id as source_concept_id,
    procedure_source_value as source_value,
    procedure_type_concept_id as type_concept_id,
    visit_occurrence_id,
    cast(null as double) as value_as_number,
    cast(null as bigint) as unit_concept_id,
    cast(null as varchar) as unit_source_value,
    cast(null as bigint) as value_concept_id,
    cast(null as bigint) as qualifier_concept_id
from omop.procedure_occurrence
union all
select
    'measurement' as cdm_table,
    person_id,
    measurement_date as event_date,
    measurement_concept_id as concept_id,
    measurement_source_concept_id as source_concept_id,
    measurement_source_value as source_value,
    measurement_type_concept_id as type_concept_id,
    visit_occurrence_id,
    value_as_number,
    unit_concept_id,
    unit_source_value,
    value_as_concept_id as value_concept_id,
    cast(null as bigint) as qualifier_concept_id
from omop.measurement
union all
select
    'death' as cdm_table,
    person_id,
    death_date as event_date,
    cause_concept_id as concept_id,
    cause_source_concept_id as source_concept_id,
    cause_source_value as source_value,
    cast(null as bigint) as type_concept_id,
    cast(null as varchar) as visit_occurrence_id,
    cast(null as double) as value_as_number,
    cast(null as bigint) as unit_concept_id,
    cast(null as varchar) as unit_source_value,
    cast(null as bigint) as value_concept_id,
    cast(null as bigint) as qualifier_concept_id
from omop.death
