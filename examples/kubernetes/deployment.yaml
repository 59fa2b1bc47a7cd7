# A service with ophostd beside it: see docs/deploying.md. The image is the Dockerfile's.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ophost-example
spec:
  replicas: 1
  selector:
    matchLabels: {app: ophost-example}
  template:
    metadata:
      labels: {app: ophost-example}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # The image's --group. Every container joins it, and the volumes belong to it.
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}

      # With this restartPolicy it is a sidecar: ready before the service starts, and stopped after.
      initContainers:
        - name: ophostd
          image: ophost:0.1.0
          restartPolicy: Always
          args: [--strict, --read-only]
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: address, mountPath: /run/ophost}
            - {name: cache, mountPath: /var/cache/ophost}
            - {name: state, mountPath: /var/lib/ophost}
            # The folder names the plugin. A mount with subPath would get no updates.
            - {name: scale, mountPath: /etc/ophost/plugins/scale, readOnly: true}
          # `status` gives up after 2 s, and a build may take 300 s.
          startupProbe:
            exec: {command: [ophost, status]}
            timeoutSeconds: 3
            periodSeconds: 1
            failureThreshold: 360
          readinessProbe:
            exec: {command: [ophost, status]}
            timeoutSeconds: 3
          livenessProbe:
            exec: {command: [ophost, status]}
            timeoutSeconds: 3

      containers:
        # Stands for your service, which needs only the variable and the mount.
        - name: service
          image: ophost:0.1.0
          command: [ophost, events]
          env:
            - {name: OPHOST_ADDRESS, value: /run/ophost}
          securityContext:
            runAsUser: 10002
            runAsGroup: 10002
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: address, mountPath: /run/ophost}

      volumes:
        # In memory, for the tensors that nanomsg peers put there.
        - {name: address, emptyDir: {medium: Memory}}
        - {name: cache, emptyDir: {}}
        - {name: state, emptyDir: {}}
        - {name: scale, configMap: {name: ophost-scale}}
