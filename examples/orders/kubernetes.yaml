apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app: orders
  template:
    metadata:
      labels:
        app: orders
    spec:
      containers:
        - name: orders
          image: orders:latest
          imagePullPolicy: IfNotPresent
          # This meets the Pod Security standard "restricted". The drain needs no privilege.
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          env:
            # The kubelet probes the pod's address, not loopback.
            - {name: HTTP_ADDR, value: ":8080"}
            - {name: ADMIN_ADDR, value: ":8081"}
            - {name: GRPC_ADDR, value: ":9090"}
            - {name: TERMINATION_LOG, value: /dev/termination-log}
            # Without this secret each pod keeps its own orders in SQLite.
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: orders, key: database-url, optional: true}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
            - {name: grpc, containerPort: 9090}
          # It allows a little more than the app's own start limit of one minute.
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 70
          livenessProbe:
            httpGet: {path: /livez, port: admin}
          # Either kind of probe works for each of the three. gRPC needs a number.
          readinessProbe:
            grpc: {port: 9090, service: readiness}
            periodSeconds: 2
            failureThreshold: 2
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector:
    app: orders
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: grpc, port: 9090, targetPort: grpc, appProtocol: kubernetes.io/h2c}
