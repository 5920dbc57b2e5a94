-- Some withdrawn ids are in no input file. That is expected if the provider has already removed
-- those people. Otherwise the list is damaged or has another project's ids, and they remain.
-- kind: warning, aggregate
select file, concat(unknown_person, ' of ', rows_read, ' ids match nobody') as problem
from records.load_report
where kind = 'withdrawals' and unknown_person > 0
