# The whole stack on one machine with an NVIDIA GPU. See docs/infra.md.
name: pfncast

x-secrets:
  - &database_password ${POSTGRES_PASSWORD:?set it to a password of letters and digits}
  - &login ${PREFECT_LOGIN:?set it to USER:PASSWORD for the Prefect UI}

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?set it to a key for the S3 store}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?set it to a secret for the S3 store}

x-environment: &environment
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3-store:8333
  AWS_DEFAULT_REGION: us-east-1
  PREFECT_API_URL: http://prefect-server:4200/api
  PREFECT_API_AUTH_STRING: *login
  PFNCAST_TABPFN_V2: ${PFNCAST_TABPFN_V2:-}

x-pfncast: &pfncast
  image: pfncast:cpu
  # One service builds each image, since builds of the same tag collide.
  pull_policy: never
  init: true
  restart: unless-stopped
  environment: *environment
  volumes:
    - ./job.toml:/job.toml:ro
    - ./weights:/weights:ro
    - cache:/home/pfncast/.cache

services:
  postgres-db:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, listen_addresses=postgres-db]
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: *database_password
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, postgres-db, -U, prefect]
      interval: 3s
      retries: 40

  s3-store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      - -ip=s3-store
      - -ip.bind=s3-store
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=100
      - -filer.localSocket=/data/filer.sock
      - -s3
      - -s3.localSocket=/data/s3.sock
      - -s3.port.iceberg=0
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: [objects:/data]

  make-bucket:
    <<: *pfncast
    restart: on-failure
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('pfncast', exist_ok=True)"]
    depends_on: [s3-store]

  prefect-server:
    <<: *pfncast
    command: [prefect, server, start, --host, prefect-server]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres-db/prefect
      PREFECT_SERVER_API_AUTH_STRING: *login
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
      # Leases that are kept in memory are lost in a restart, and their slots stay taken for ever.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    volumes: [prefect-home:/home/pfncast/.prefect]
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres-db: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen('http://prefect-server:4200/api/health')
      interval: 5s
      retries: 60

  # Dask runs any code that reaches it, so none of its ports is published.
  dask-scheduler:
    <<: *pfncast
    build: {context: .., dockerfile: infra/Dockerfile}
    pull_policy: build
    command: [dask, scheduler, --host, dask-scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    environment:
      DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES: "0"

  cpu-worker:
    <<: *pfncast
    command: [pfncast, worker, "tcp://dask-scheduler:8786", --role, cpu]
    depends_on: [dask-scheduler]

  gpu-worker:
    <<: *pfncast
    image: pfncast:cuda
    build: {context: .., dockerfile: infra/Dockerfile, args: {TORCH: cu130}}
    pull_policy: build
    command: [pfncast, worker, "tcp://dask-scheduler:8786", --role, gpu]
    depends_on: [dask-scheduler]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  served-job:
    <<: *pfncast
    command: [pfncast, serve, /job.toml]
    depends_on:
      prefect-server: {condition: service_healthy}
      make-bucket: {condition: service_completed_successfully}

volumes:
  cache:
  database:
  objects:
  prefect-home:
