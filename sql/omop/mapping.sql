-- How the CDM's clinical rows became events. A row with no code can match no code list.
-- key: cdm_table, source
-- columns:
--   cdm_table: The CDM's table.
--   source: Where the rows are taken to have been recorded.
--   clinical_rows: The rows that were loaded.
--   with_standard_code: Those whose standard concept is in a coding system of the code lists.
--   with_source_code: Those whose source concept or source value is.
--   without_code: Those with neither, apart from the rows counted in `not_current`.
--   not_current: Those about a relative, the past, a suspicion or an absent finding.
select
    cdm_table,
    source,
    count(*) as clinical_rows,
    count(standard_code) as with_standard_code,
    count(source_code) as with_source_code,
    count(*) filter (where coalesce(standard_code, source_code) is null and not is_not_current)
        as without_code,
    count(*) filter (where is_not_current) as not_current
from omop.coded_rows
group by cdm_table, source
