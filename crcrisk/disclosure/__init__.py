"""Statistical disclosure control: the policy, a rule for each aggregate table, the export log."""
