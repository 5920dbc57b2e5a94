-- OMOP observation periods end at each person's last event, so follow-up runs to the estimated end
-- of the data instead. Check the date in omop.coverage, and set coverage_end under [omop].
-- kind: warning
select c.coverage_end
from omop.coverage as c
cross join settings.omop_follow_up as s
where c.ends_at_last_event and s.coverage_end is null
