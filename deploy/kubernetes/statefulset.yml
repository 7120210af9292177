apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: crowdgauge
  labels:
    app.kubernetes.io/name: crowdgauge
spec:
  serviceName: crowdgauge
  replicas: 1  # for more, give each stream a consumer_group: see docs/scaling.md
  # The default waits for a pod to be ready before replacing it, so a bad rollout could not be undone.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: crowdgauge
  template:
    metadata:
      labels:
        app.kubernetes.io/name: crowdgauge
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: crowdgauge
          image: crowdgauge:0.1.0  # build deploy/Dockerfile, and push it to your registry
          args:
            - run
            - --config=/etc/crowdgauge/config/crowdgauge.yml
            - --listen=0.0.0.0:9750
            - --token-file=/etc/crowdgauge/secrets/token
            - --state-dir=/var/lib/crowdgauge/state
            - --memory=2GiB
            - --log-format=json
          env:
            - name: NUMBA_CACHE_DIR  # on the volume, so that only the first start compiles
              value: /var/lib/crowdgauge/numba
          ports:
            - name: http
              containerPort: 9750
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:  # passes during a Kafka outage, which a restart would not cure
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2560Mi}  # --memory, and room for the compiler on a first start
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/crowdgauge/config, readOnly: true}
            - {name: secrets, mountPath: /etc/crowdgauge/secrets, readOnly: true}
            - {name: data, mountPath: /var/lib/crowdgauge}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: crowdgauge}
        - name: secrets
          secret: {secretName: crowdgauge}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
