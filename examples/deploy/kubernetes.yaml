# Each build has a Deployment of its own, so that its workers stay for as long as runs need them.
# Apply it with: BUILD=4f2a91c envsubst < kubernetes.yaml | kubectl apply -f -
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-worker-${BUILD}
spec:
  replicas: 3
  selector:
    matchLabels: { app: shop-worker, build: "${BUILD}" }
  template:
    metadata:
      labels: { app: shop-worker, build: "${BUILD}" }
    spec:
      terminationGracePeriodSeconds: 45 # longer than --grace
      containers:
        - name: worker
          image: shop:${BUILD}
          env:
            - name: PERDURE_URL
              valueFrom:
                secretKeyRef: { name: shop, key: database-url }
          ports:
            - containerPort: 9464
          readinessProbe:
            httpGet: { path: /health, port: 9464 }
          livenessProbe:
            httpGet: { path: /live, port: 9464 }
            timeoutSeconds: 10
            failureThreshold: 6
