# One sweep on a cluster that KubeRay makes for it. Replace IMAGE and BUCKET; docs/deployment.md
# shows how to make the ConfigMap and the Secrets.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: hdsweep
spec:
  entrypoint: python -m ray_jobs run /sweep/sweep.yaml --home s3://BUCKET/home
  backoffLimit: 2 # if the head is lost, the same command resumes the sweep on a new cluster
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600 # time to read the head's logs
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # KubeRay makes the token, and keeps it in a Secret
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 120

    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the driver, the coordinator and the trials reserve none, and stages stay away
      template:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          securityContext: &pod-security
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: IMAGE
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              envFrom:
                - secretRef: {name: hdsweep-storage} # AWS_*
                - secretRef: {name: hdsweep-tracking} # MLFLOW_TRACKING_URI, _USERNAME and _PASSWORD
              resources:
                requests: {cpu: "4", memory: 12Gi}
                limits: {cpu: "4", memory: 12Gi}
              volumeMounts:
                - {name: sweep, mountPath: /sweep, readOnly: true}
          volumes:
            - name: sweep
              configMap: {name: hdsweep-sweep}

    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod-security
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: IMAGE
                securityContext: *container-security
                envFrom:
                  - secretRef: {name: hdsweep-storage}
                  - secretRef: {name: hdsweep-tracking}
                resources:
                  requests: {cpu: "7", memory: 24Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "7", memory: 24Gi, nvidia.com/gpu: "1"}
