-- The CDM's people. Follow-up ends with the last observation period. It runs to the end of the
-- data instead where that period is open, was closed by death, or ends at the person's last event:
-- otherwise inclusion in a cohort would depend on what happened to the person later.
-- key: person_id
-- kind: internal
with births as (
    select
        person_id,
        gender_concept_id,
        race_concept_id,
        care_site_id,
        try_cast(
            cast(case when year_of_birth between 1850 and 2099 then year_of_birth end as varchar)
            || '-' || cast(coalesce(nullif(month_of_birth, 0), 7) as varchar)
            || '-' || cast(coalesce(nullif(day_of_birth, 0), 15) as varchar) as date
        ) as birth_date
    from omop.person
)

select
    p.person_id,
    case p.gender_concept_id when 8507 then 'male' when 8532 then 'female' end as sex,
    p.birth_date,
    case
        -- A person with no period was never observed.
        when o.is_open is null then p.birth_date
        when
            c.ends_at_last_event
            or o.is_open
            or o.end_date between o.death_date - 1 and o.death_date + 60
            then c.coverage_end
        else least(o.end_date, c.coverage_end)
    end as follow_up_end,
    o.death_date,
    -- The Race vocabulary numbers each group's detailed concepts consecutively. The concepts
    -- from 35825475 on, and 4212311, are those of EHDEN's conversion of UK Biobank.
    case
        when p.race_concept_id in (8527, 38003614, 35825478, 35825612, 35826265, 35827394)
            then 'white'
        when
            p.race_concept_id in (8516, 35825567)
            or p.race_concept_id between 38003598 and 38003609
            then 'black'
        when
            p.race_concept_id in (8515, 35825475, 35825508, 35825724)
            or p.race_concept_id between 38003574 and 38003597
            then 'asian'
        when
            p.race_concept_id in (8522, 8557, 8657, 4212311, 35826472, 35826615)
            or p.race_concept_id between 38003572 and 38003616
            then 'other'
    end as ethnicity,
    nullif(p.care_site_id, '0') as centre
from births as p
cross join omop.coverage as c
inner join omop.period_ends as o on p.person_id = o.person_id
