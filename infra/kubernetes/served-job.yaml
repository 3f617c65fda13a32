apiVersion: apps/v1
kind: Deployment
metadata:
  name: served-job
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: served-job}
  template:
    metadata:
      labels: {app.kubernetes.io/name: served-job}
    spec:
      containers:
        - name: pfncast
          image: pfncast:cpu
          command: [pfncast, serve, /job/job.toml]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
          volumeMounts:
            - {name: job, mountPath: /job, readOnly: true}
      volumes:
        - name: job
          configMap: {name: pfncast-job}
  strategy: {type: Recreate}
