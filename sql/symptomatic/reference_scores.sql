-- The polygenic score and the ancestry of everyone in the biobank who has the score.
-- key: person_id
-- kind: internal
select s.person_id, p.ancestry, s.score
from symptomatic.scores as s
inner join records.people as p on s.person_id = p.person_id
