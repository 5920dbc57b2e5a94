-- Each baseline exam's findings, counted with missing values at their best case and at their worst
-- case. Every rule tests a minimum count, so the two rows bound the recommendation.
-- key: person_id, exam_date, worst_case
-- kind: internal
-- columns:
--   person_id: The person.
--   exam_date: The day of the exam.
--   worst_case: True where a polyp that may meet a criterion is counted as meeting it.
--   cancers: Adenocarcinomas.
--   adenomas: Conventional adenomas.
--   large_or_high_grade_adenomas: Adenomas of 10 mm or more, or with high-grade dysplasia.
--   villous_adenomas: Villous and tubulovillous adenomas.
--   serrated_polyps: Serrated polyps of every kind.
--   serrated_above_sigmoid: Serrated polyps above the sigmoid colon.
--   large_serrated_above_sigmoid: Those of them that are 10 mm or more.
--   large_serrated: Serrated polyps of 10 mm or more.
--   dysplastic_serrated: Serrated polyps with dysplasia.
--   sessile_serrated_polyps: Sessile serrated polyps.
--   large_sessile_serrated: Sessile serrated polyps of 10 mm or more.
--   traditional_serrated_adenomas: Traditional serrated adenomas.
--   hyperplastic_polyps: Hyperplastic polyps.
--   large_hyperplastic: Hyperplastic polyps of 10 mm or more.
--   premalignant_polyps: Adenomas and serrated polyps, except diminutive rectal hyperplastic ones.
--   very_large_piecemeal: Polyps of 20 mm or more that were removed in pieces.
--   very_large_piecemeal_neoplasms: Those of them that are adenomas or sessile serrated polyps.
--   very_large_stalkless: Non-pedunculated polyps of 20 mm or more.
--   very_large_stalkless_piecemeal: Those of them that were removed in pieces.
with readings as (
    select false as worst_case
    union all
    select true as worst_case
),

found as (
    select
        e.person_id,
        e.exam_date,
        r.worst_case,
        p.cancer, p.adenoma, p.villous, p.serrated, p.hyperplastic, p.sessile_serrated,
        p.traditional_serrated, p.high_grade, p.dysplastic, p.large, p.very_large,
        p.above_sigmoid, p.pedunculated, p.piecemeal,
        p.adenoma or p.sessile_serrated or p.traditional_serrated as neoplasm,
        p.adenoma or (
            p.serrated and not (p.hyperplastic and p.rectal and p.diminutive and not p.dysplastic)
        ) as premalignant,
        -- The null row of an exam without polyps is not counted.
        r.worst_case and p.person_id is not null as if_open
    from surveillance.baseline_exams as e
    cross join readings as r
    left join guidelines.polyps as p on e.person_id = p.person_id and e.exam_date = p.exam_date
)

select
    person_id,
    exam_date,
    worst_case,
    count(case when coalesce(cancer, if_open) then 1 end) as cancers,
    count(case when coalesce(adenoma, if_open) then 1 end) as adenomas,
    count(case when coalesce(adenoma and (large or high_grade), if_open) then 1 end)
        as large_or_high_grade_adenomas,
    count(case when coalesce(villous, if_open) then 1 end) as villous_adenomas,
    count(case when coalesce(serrated, if_open) then 1 end) as serrated_polyps,
    count(case when coalesce(serrated and above_sigmoid, if_open) then 1 end)
        as serrated_above_sigmoid,
    count(case when coalesce(serrated and above_sigmoid and large, if_open) then 1 end)
        as large_serrated_above_sigmoid,
    count(case when coalesce(serrated and large, if_open) then 1 end) as large_serrated,
    count(case when coalesce(serrated and dysplastic, if_open) then 1 end) as dysplastic_serrated,
    count(case when coalesce(sessile_serrated, if_open) then 1 end) as sessile_serrated_polyps,
    count(case when coalesce(sessile_serrated and large, if_open) then 1 end)
        as large_sessile_serrated,
    count(case when coalesce(traditional_serrated, if_open) then 1 end)
        as traditional_serrated_adenomas,
    count(case when coalesce(hyperplastic, if_open) then 1 end) as hyperplastic_polyps,
    count(case when coalesce(hyperplastic and large, if_open) then 1 end) as large_hyperplastic,
    count(case when coalesce(premalignant, if_open) then 1 end) as premalignant_polyps,
    count(case when coalesce(very_large and piecemeal, if_open) then 1 end) as very_large_piecemeal,
    count(case when coalesce(very_large and piecemeal and neoplasm, if_open) then 1 end)
        as very_large_piecemeal_neoplasms,
    count(case when coalesce(very_large and not pedunculated, if_open) then 1 end)
        as very_large_stalkless,
    count(case when coalesce(very_large and not pedunculated and piecemeal, if_open) then 1 end)
        as very_large_stalkless_piecemeal
from found
group by person_id, exam_date, worst_case
