-- People whose baseline precedes recruitment. They had to survive to enrol, and their BMI, smoking
-- and family history were recorded after the baseline.
-- needs: records.people.recruited_on
select f.person_id, p.recruited_on as record_date
from surveillance.follow_up as f
cross join settings.surveillance as s
inner join records.people as p on f.person_id = p.person_id
where s.after_recruitment and f.index_date < p.recruited_on
