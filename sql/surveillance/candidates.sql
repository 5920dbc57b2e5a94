-- Everyone, before the exclusions.
-- key: person_id
-- kind: internal, view
select person_id, index_date, is_case as outcome
from surveillance.follow_up
