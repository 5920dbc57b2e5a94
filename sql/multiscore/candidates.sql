-- Everyone, before the exclusions.
-- key: person_id
-- kind: internal, view
select person_id, index_date, advanced_neoplasia as outcome
from multiscore.people
