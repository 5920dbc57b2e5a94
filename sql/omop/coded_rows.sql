-- Each clinical row with its standard code, its source code and where it was recorded. A row whose
-- visit or type is in no setting has the source `unknown`, so it cannot be a primary-care symptom.
-- A row about a relative, the past, a suspicion or an absent finding loses the finding's code.
-- kind: view, internal
with visits as (
    select
        v.visit_occurrence_id,
        min(v.visit_concept_id) as visit_concept_id,
        coalesce(min(s.source), 'unknown') as source
    from omop.visit_occurrence as v
    left join settings.omop_sources as s on s.field = 'visit' and v.visit_concept_id = s.concept_id
    group by v.visit_occurrence_id
),

-- An observation whose value is a condition is about that condition in some context.
condition_concepts as (
    select distinct concept_id from omop.concept
    where lower(domain_id) = 'condition'
),

coded as (
    select
        r.cdm_table,
        r.person_id,
        r.event_date,
        r.value_as_number as value,
        coalesce(units.code, r.unit_source_value) as unit,
        standard.system as standard_system,
        standard.code as standard_code,
        coalesce(
            own.system, case when shape.distinctive or standard.code is null then shape.system end
        ) as source_system,
        coalesce(
            own.code, case when shape.distinctive or standard.code is null then shape.code end
        ) as source_code,
        r.type_concept_id,
        types.source as type_source,
        visits.visit_concept_id,
        visits.source as visit_source,
        coalesce(value_context.concept_id, qualifier.concept_id) is not null as is_negated,
        context.concept_id is not null
        or (r.cdm_table = 'observation' and conditions.concept_id is not null) as has_context
    from omop.clinical_rows as r
    left join omop.concept_codes as standard on r.concept_id = standard.concept_id
    left join omop.concept_codes as own on r.source_concept_id = own.concept_id
    left join omop.concept_codes as units on r.unit_concept_id = units.concept_id
    left join omop.source_codes as shape
        on r.cdm_table = shape.cdm_table and r.source_value = shape.source_value
    left join settings.omop_sources as types
        on types.field = 'type' and r.type_concept_id = types.concept_id
    left join visits on r.visit_occurrence_id = visits.visit_occurrence_id
    left join settings.omop_contexts as context on r.concept_id = context.concept_id
    left join settings.omop_contexts as value_context
        on r.value_concept_id = value_context.concept_id and r.value_as_number is null
    left join settings.omop_contexts as qualifier on r.qualifier_concept_id = qualifier.concept_id
    left join condition_concepts as conditions on r.value_concept_id = conditions.concept_id
),

classified as (
    select
        *,
        -- ICD-10's chapter Z and ICD-9's V codes state the context themselves, as in Z80.0.
        is_negated or (
            has_context
            and not coalesce(source_system || left(source_code, 1) in ('icd10Z', 'icd9V'), false)
        ) as omits_source_code
    from coded
)

select
    cdm_table,
    person_id,
    event_date,
    case
        when cdm_table = 'death' then 'death'
        when type_source <> 'gp' then type_source
        when visit_source <> 'unknown' or visit_concept_id <> 0 then visit_source
        when source_system in ('icd10', 'icd9', 'opcs4') then 'hospital'
        when visit_source is null and (type_source = 'gp' or coalesce(type_concept_id, 0) = 0)
            then 'gp'
        else 'unknown'
    end as source,
    case when not is_negated then standard_system end as standard_system,
    case when not is_negated then standard_code end as standard_code,
    case when not omits_source_code then source_system end as source_system,
    case when not omits_source_code then source_code end as source_code,
    value,
    unit,
    type_concept_id,
    visit_concept_id,
    is_negated or has_context as is_not_current
from classified
