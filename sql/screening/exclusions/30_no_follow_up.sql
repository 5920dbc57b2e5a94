-- People whose follow-up ends by recruitment, or whose end of linked records is unknown. The second
-- excludes cases too, since keeping only the cases would inflate the risk.
select person_id
from screening.candidates
where days_to_event is null or days_to_event <= 0
