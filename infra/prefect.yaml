# The same flows on a work pool whose workers have pfncast installed:
#   prefect deploy --all --prefect-file infra/prefect.yaml
name: pfncast
pull: []

definitions:
  job: &job
    input: s3://pfncast/input
    output: s3://pfncast/output
    horizon: 28
    model: tabpfn-v2
    timezone: UTC
    scheduler: tcp://dask-scheduler:8786
  placement: &placement
    work_pool: {name: pfncast}
    concurrency_limit: {limit: 1, collision_strategy: ENQUEUE}
    tags: [pfncast]

deployments:
  - <<: *placement
    name: daily
    entrypoint: pfncast.flows.forecast.forecast_flow
    parameters: *job
    schedules:
      - {cron: "0 6 * * *", timezone: UTC, slug: daily}
  - <<: *placement
    name: daily
    entrypoint: pfncast.flows.backfill.backfill_flow
    parameters: *job
