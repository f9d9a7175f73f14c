# One image for the scheduler, the workers and the client. From the repository's root:
#     docker build -f deploy/Dockerfile -t gillespie-dask:0.3.0 .
FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY gillespie_dask /source/gillespie_dask
RUN pip install --no-cache-dir "/source[s3,cluster]"
COPY deploy/dask.yaml /etc/dask/dask.yaml
COPY examples /examples

# Any user ID may run this image. It needs to write only to /tmp, and to its store.
RUN chmod -R a+rX /etc/dask /examples && mkdir --mode=1777 /results
ENV HOME=/tmp USER=gillespie GILLESPIE_DASK_CACHE=/tmp/kernels
USER 1000:1000
WORKDIR /results
CMD ["gillespie-dask", "--help"]
