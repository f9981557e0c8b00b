# docker build --build-arg BUILD=$(git rev-parse --short HEAD) --tag shop .
FROM python:3.13-slim
WORKDIR /app
COPY . .
RUN pip install --no-cache-dir .
ARG BUILD
ENV PERDURE_BUILD=$BUILD
USER nobody
# As a list, so that SIGTERM reaches the worker and it drains.
CMD ["perdure", "worker", "app.jobs", "--metrics-port", "9464", "--metrics-host", "0.0.0.0"]
