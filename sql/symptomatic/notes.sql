-- Notes on the inputs, for results.notes. The topic `no_model` prevents the fit.
-- kind: internal
-- columns:
--   topic: What the note is about.
--   code: A stable identifier of the note.
--   note: Its text.
select
    'no_model' as topic,
    'only_gp_outcomes' as code,
    'GP records are the only source of outcomes. They miss many cancers and end years before the '
    || 'linked records, so silence would be read as health. Add hospital or cancer registry '
    || 'records.' as note
from phenotypes.linked_cancers
having count(*) = 0
