telemetry:
  enabled: false

nux:
  enabled: false

# A following run lasts as long as changes come, so any limit on runs would starve some sync.
# A queue would also hold each run back for up to a second.
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator

sensors:
  use_threads: true
  num_workers: 64

retention:
  schedule:
    purge_after_days: 7
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
      success: 7
