-- Observation periods, used as periods of registration with a GP.
-- kind: internal
select
    person_id,
    observation_period_start_date as start_date,
    observation_period_end_date as end_date
from omop.observation_period
