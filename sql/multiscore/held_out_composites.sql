-- The composite, and whether its selection saw neither the person nor a close relative.
-- key: person_id
-- kind: internal
-- columns:
--   is_held_out: False for the selection group and its relatives.
with selection_families as (
    select distinct family_id from multiscore.cohort
    where study_group = 'selection'
)

select c.person_id, c.composite, s.family_id is null as is_held_out
from multiscore.composite as c
left join multiscore.families as f on c.person_id = f.person_id
left join selection_families as s on coalesce(f.family_id, c.person_id) = s.family_id
