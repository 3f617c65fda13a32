# A Dask cluster and a served job, for a Prefect server and an object store that you already have.
# See docs/infra.md for the two secrets that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pfncast
resources:
  - scheduler.yaml
  - cpu-workers.yaml
  - gpu-workers.yaml
  - served-job.yaml
  - network-policy.yaml
patches:
  - path: every-pod.yaml
    target: {kind: Deployment}
images:
  - {name: pfncast, newName: registry.example.com/pfncast}
configMapGenerator:
  - name: pfncast-job
    files: [job.toml]
  - name: pfncast-settings
    literals:
      - DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
      - DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/tls/ca.crt
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY=/tls/tls.key
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY=/tls/tls.key
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY=/tls/tls.key
      - DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=0
