apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: dask-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dask-scheduler}
    spec:
      containers:
        - name: pfncast
          image: pfncast:cpu
          command: [dask, scheduler, --protocol, tls, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
  strategy: {type: Recreate}
---
apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app.kubernetes.io/name: dask-scheduler}
  ports:
    - {name: dask, port: 8786}
