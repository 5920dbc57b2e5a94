-- The visit and type concepts of the clinical rows whose source is `unknown`. Add a concept to a
-- list under [omop] in crcrisk.toml to give its rows a source.
-- columns:
--   visit_concept_id: The concept of the rows' visits; null if they have no visit.
--   type_concept_id: The rows' type concept.
--   clinical_rows: The number of rows.
select visit_concept_id, type_concept_id, count(*) as clinical_rows
from omop.coded_rows
where source = 'unknown'
group by visit_concept_id, type_concept_id
