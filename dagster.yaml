# `dagster dev` reads this when DAGSTER_HOME is unset. A project's own instance has these too.
telemetry:
  enabled: false
nux:
  enabled: false
python_logs:
  python_log_level: CRITICAL
