# Dask's settings for every process of a cluster: DASK_CONFIG names this file.
# The scheduler accepts only peers whose certificate this authority signed.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: /certs/ca.pem
      scheduler: {cert: /certs/cert.pem, key: /certs/key.pem}
      worker: {cert: /certs/cert.pem, key: /certs/key.pem}
      client: {cert: /certs/cert.pem, key: /certs/key.pem}
