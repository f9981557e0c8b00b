# Blue and green take turns: start the idle one on the new image, and stop the other once
# `perdure build wait` returns.
x-worker: &worker
  environment:
    PERDURE_URL: postgresql://postgres:${DATABASE_PASSWORD}@database/postgres
  stop_grace_period: 45s # longer than --grace
  restart: unless-stopped

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes: ["data:/var/lib/postgresql/data"]
  blue:
    <<: *worker
    image: shop:${BLUE:-latest}
  green:
    <<: *worker
    image: shop:${GREEN:-latest}

volumes:
  data:
