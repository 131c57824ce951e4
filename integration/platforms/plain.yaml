# This is what someone would write who knew nothing of the library: no variable, no hook and the default 30 s.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      containers:
        - name: orders
          image: orders:latest
          imagePullPolicy: Never
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
            - {name: grpc, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 15 # An emulated kubelet can need more than the default 1 s.
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app: orders}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: grpc, port: 9090, targetPort: grpc}
