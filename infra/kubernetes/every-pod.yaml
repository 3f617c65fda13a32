apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/part-of: pfncast}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pfncast
          # The tags are reused, so a node's cached image may be of another release.
          imagePullPolicy: Always
          envFrom:
            - configMapRef: {name: pfncast-settings}
            - secretRef: {name: pfncast-environment}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: pfncast-dask-tls}
