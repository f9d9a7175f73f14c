# A cluster that fills a store on S3. Set the image and the bucket, then:
#     sh deploy/make-certificates.sh deploy/certs
#     kubectl create secret generic gillespie-tls --from-file=deploy/certs
#     kubectl create secret generic gillespie-s3 --from-env-file=YOUR_AWS_VARIABLES
#     kubectl apply -f deploy/kubernetes.yaml
#     kubectl port-forward deployment/gillespie-scheduler 8787    # the dashboard
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gillespie-dask}
spec:
  podSelector:
    matchLabels: {app: gillespie-dask}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: gillespie-dask}
---
apiVersion: v1
kind: Service
metadata: {name: gillespie-scheduler}
spec:
  type: ClusterIP
  selector: {app: gillespie-dask, role: scheduler}
  ports:
    - {name: tls, port: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gillespie-scheduler}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: gillespie-dask, role: scheduler}
  template:
    metadata:
      labels: {app: gillespie-dask, role: scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: gillespie-dask:0.3.0
          args: [dask, scheduler, --protocol, tls, --host, $(POD_IP), --port, "8786",
                 --dashboard-address, "127.0.0.1:8787"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: certs, secret: {secretName: gillespie-tls, defaultMode: 288}}  # 0440
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gillespie-worker}
spec:
  replicas: 8
  selector:
    matchLabels: {app: gillespie-dask, role: worker}
  template:
    metadata:
      labels: {app: gillespie-dask, role: worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: gillespie-dask:0.3.0
          # Without --memory-limit, Dask would take only the share that 4 is of the node's cores.
          args: [dask, worker, "tls://gillespie-scheduler:8786", --nthreads, "4", --no-nanny,
                 --memory-limit, 2GiB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          envFrom:
            - secretRef: {name: gillespie-s3}
          resources:
            requests: {cpu: "4", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: certs, secret: {secretName: gillespie-tls, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: gillespie-run}
spec:
  backoffLimit: 20  # each new attempt computes only what is missing
  template:
    metadata:
      labels: {app: gillespie-dask, role: client}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: client
          image: gillespie-dask:0.3.0
          args: [gillespie-dask, run, /examples/seir.yaml, "s3://YOUR_BUCKET/seir.zarr",
                 --t-end, "200", --replicates, "10000000", --seed, "1",
                 --scheduler, "tls://gillespie-scheduler:8786"]
          envFrom:
            - secretRef: {name: gillespie-s3}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: certs, secret: {secretName: gillespie-tls, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
