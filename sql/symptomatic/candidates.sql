-- Everyone under every design, before the exclusions.
-- key: design, person_id
-- kind: internal, view
select design, person_id, index_date, is_case as outcome
from symptomatic.follow_up
