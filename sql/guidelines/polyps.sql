-- Each baseline polyp as the guidelines' criteria. A criterion is null if it depends on a missing
-- value. A missing histology may be any type of polyp except a cancer.
-- kind: internal
-- columns:
--   person_id: The person.
--   exam_date: The day of the exam.
--   cancer: Contains an adenocarcinoma.
--   adenoma: A conventional adenoma, of any architecture.
--   villous: A villous or tubulovillous adenoma.
--   serrated: A hyperplastic polyp, sessile serrated polyp or traditional serrated adenoma.
--   hyperplastic: A hyperplastic polyp.
--   sessile_serrated: A sessile serrated polyp.
--   traditional_serrated: A traditional serrated adenoma.
--   high_grade: Has high-grade dysplasia.
--   dysplastic: Has dysplasia of any grade. A hyperplastic polyp has none unless it is recorded.
--   diminutive: Is 5 mm or less.
--   large: Is 10 mm or more.
--   very_large: Is 20 mm or more.
--   rectal: Is in the rectum.
--   above_sigmoid: Is between the caecum and the descending colon.
--   pedunculated: Has a stalk.
--   piecemeal: Was removed in pieces.
select
    person_id,
    exam_date,
    pedunculated,
    piecemeal,
    coalesce(histology = 'adenocarcinoma', false) as cancer,
    histology in ('tubular', 'tubulovillous', 'villous', 'adenoma') as adenoma,
    nullif(histology, 'adenoma') in ('tubulovillous', 'villous') as villous,
    histology in ('hyperplastic', 'sessile_serrated', 'traditional_serrated') as serrated,
    histology = 'hyperplastic' as hyperplastic,
    histology = 'sessile_serrated' as sessile_serrated,
    histology = 'traditional_serrated' as traditional_serrated,
    dysplasia = 'high' as high_grade,
    coalesce(dysplasia, case when histology = 'hyperplastic' then 'none' end)
    <> 'none' as dysplastic,
    size_mm <= 5 as diminutive,
    size_mm >= 10 as large,
    size_mm >= 20 as very_large,
    site = 'rectum' as rectal,
    site not in ('sigmoid', 'rectosigmoid', 'rectum') as above_sigmoid
from surveillance.baseline_polyps
