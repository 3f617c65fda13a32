apiVersion: apps/v1
kind: Deployment
metadata:
  name: cpu-workers
spec:
  replicas: 8
  selector:
    matchLabels: {app.kubernetes.io/name: cpu-workers}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cpu-workers}
    spec:
      containers:
        - name: pfncast
          image: pfncast:cpu
          # One process a pod, since running out of memory kills every process of a container.
          command: [pfncast, worker, "tls://dask-scheduler:8786", --role, cpu, --processes, "1"]
          resources:
            requests: {cpu: "1", memory: 3Gi}
            limits: {memory: 3Gi}
