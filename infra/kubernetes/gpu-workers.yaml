apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-workers
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-workers}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpu-workers}
    spec:
      containers:
        - name: pfncast
          image: pfncast:cuda
          command: [pfncast, worker, "tls://dask-scheduler:8786", --role, gpu]
          # One GPU a pod, and so one process a GPU.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  strategy: {type: Recreate}
