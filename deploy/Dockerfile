# One image for the scheduler, the workers and the client. From the repository's root:
#     docker build -f deploy/Dockerfile -t gillespie-dask:0.1.0 .
FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY gillespie_dask /source/gillespie_dask
RUN pip install --no-cache-dir "/source[s3,cluster]" \
    && useradd --create-home --uid 1000 gillespie
COPY deploy/dask.yaml /etc/dask/dask.yaml
COPY examples /examples

# Under /tmp, so that any user ID can write to it, and the rest can be read-only.
ENV GILLESPIE_DASK_CACHE=/tmp/kernels
USER 1000:1000
WORKDIR /home/gillespie
CMD ["gillespie-dask", "--help"]
