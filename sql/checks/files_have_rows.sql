-- A file has a header but no rows. Check that its export finished.
-- kind: warning, aggregate
select kind
from records.load_report
where kind not in ('withdrawals', 'lynch_carriers', 'codelist')
group by kind
having sum(rows_read) = 0
