-- Whether each case and control belongs to a separate selection cohort.
-- key: person_id
select person_id, in_selection_cohort
from multiscore.members
