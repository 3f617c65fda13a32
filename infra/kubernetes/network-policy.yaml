# Dask runs any code that reaches it, so only pfncast's own pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pfncast-only
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: pfncast}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: pfncast}
