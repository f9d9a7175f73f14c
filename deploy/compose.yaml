# A cluster on one Docker host. From this folder:
#     sh make-certificates.sh certs && mkdir results
#     export GILLESPIE_USER="$(id -u):$(id -g)"    # who owns those two folders; not root
#     docker compose up --build --detach
#     docker compose run --rm client
name: gillespie-dask

x-common: &common
  image: gillespie-dask:0.3.0
  user: ${GILLESPIE_USER:-1000:1000}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [cluster]
  volumes: ["./certs:/certs:ro", "./results:/results"]

services:
  scheduler:
    <<: *common
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    # The dashboard has no TLS and no password. Only this host and these containers can reach it.
    command: [dask, scheduler, --protocol, tls, --host, scheduler, --port, "8786",
              --dashboard-address, "scheduler:8787"]
  worker:
    <<: *common
    depends_on: [scheduler]
    restart: unless-stopped
    deploy: {replicas: 2}
    mem_limit: 2g
    # Without --memory-limit, Dask would take only the share of it that 2 is of the host's cores.
    command: [dask, worker, "tls://scheduler:8786", --nthreads, "2", --memory-limit, 2GiB,
              --no-dashboard, --dashboard-address, "127.0.0.1:0"]
  client:
    <<: *common
    profiles: [client]
    depends_on: [scheduler]
    command: [gillespie-dask, run, /examples/seir.yaml, /results/seir.zarr, --t-end, "200",
              --replicates, "1000000", --seed, "1", --scheduler, "tls://scheduler:8786"]

networks:
  cluster:
    internal: true  # no route in or out, and no port is published
