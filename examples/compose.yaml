# SQL Server Developer Edition behind tdscache, for trying it out:
#
#   export ACCEPT_EULA=Y SA_PASSWORD=...
#   docker compose -f examples/compose.yaml up --build
#   sqlcmd -S 127.0.0.1,14330 -U sa -P "$SA_PASSWORD" -C -I
name: tdscache

services:
  sqlserver:
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    environment:
      ACCEPT_EULA: ${ACCEPT_EULA:?set it to Y to accept the SQL Server licence}
      MSSQL_PID: Developer
      MSSQL_SA_PASSWORD: ${SA_PASSWORD:?set it to 8 or more characters with upper case, lower case and digits, and no double quote}
    volumes:
      - sqlserver:/var/opt/mssql
    healthcheck:
      test: /opt/mssql-tools18/bin/sqlcmd -C -U sa -P "$$MSSQL_SA_PASSWORD" -b -Q "SELECT 1"
      interval: 5s
      retries: 30

  tdscache:
    build: ..
    environment:
      # Beyond a trial, use a monitor login (docs/grants.md), and TDSCACHE_BACKEND_FILE with a secret.
      TDSCACHE_BACKEND: Server=sqlserver;User ID=sa;Password="${SA_PASSWORD}"
    ports:
      - 127.0.0.1:14330:14330
    volumes:
      - tdscache:/data
    depends_on:
      sqlserver:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 40s # longer than --shutdown-timeout

volumes:
  sqlserver:
  tdscache:
