-- Some OMOP rows have a visit or type concept that is in no list under [omop], so they do not count
-- as primary care. See omop.unknown_contexts, and add the concepts to the settings.
-- kind: warning, aggregate
select visit_concept_id, type_concept_id
from omop.unknown_contexts
