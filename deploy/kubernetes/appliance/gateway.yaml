# Not the namespace of ../rbac.yaml, whose role can enter every pod there: this pod holds the secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: reeve-gateway
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Service
metadata: { name: reeve }
spec:
  selector: { app.kubernetes.io/name: reeve }
  ports: [{ name: agents, port: 7411, targetPort: agents, appProtocol: https }]
  # A session lives in one replica.
  sessionAffinity: ClientIP
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: reeve }
spec:
  replicas: 1
  serviceName: reeve
  selector:
    matchLabels: { app.kubernetes.io/name: reeve }
  template:
    metadata:
      labels: { app.kubernetes.io/name: reeve }
    spec:
      automountServiceAccountToken: false
      # They would be variables that start REEVE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would open the state's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: reeve
          image: reeve
          args: [serve, --config, /srv/reeve/config/reeve.yaml]
          env: [{ name: REEVE_LOG_FORMAT, value: json }]
          ports:
            - { name: agents, containerPort: 7411 }
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /srv/reeve/config, readOnly: true }
            - { name: secrets, mountPath: /srv/reeve/secrets, readOnly: true }
            - { name: state, mountPath: /var/lib/reeve }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: reeve } }
        - { name: secrets, secret: { secretName: reeve, defaultMode: 0o440 } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
  # The audit log, approved rules and the CA. Each replica has its own, and it must not be a network file system.
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
# The metrics port asks for no token, so only the monitoring namespace may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: reeve }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: reeve }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: agents }]
    - ports: [{ port: metrics }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
