telemetry:
  enabled: false

nux:
  enabled: false

# A following run lasts as long as changes come, so any limit on runs would starve some sync.
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs: -1
    dequeue_interval_seconds: 1

sensors:
  use_threads: true
  num_workers: 4

retention:
  schedule:
    purge_after_days: 7
  sensor:
    purge_after_days:
      skipped: 1
      failure: 7
      success: 7
