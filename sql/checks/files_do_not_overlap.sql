-- A file repeats records that were already loaded. Each was counted once; see records.load_report.
-- kind: warning, aggregate
select file, concat(duplicate, ' of ', rows_read, ' rows are duplicates') as problem
from records.load_report
where kind <> 'withdrawals' and duplicate > 0
