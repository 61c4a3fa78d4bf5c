name: SQL Server

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  suite:
    name: Suite on SQL Server ${{ matrix.version }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # The tests' own SQL uses GENERATE_SERIES, which came with 2022.
        version: ["2022", "2025"]
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:${{ matrix.version }}-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_PID: Developer
          MSSQL_SA_PASSWORD: Throwaway-1433 # the container lives only as long as the job
        ports:
          - 1433:1433
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -U sa -P Throwaway-1433 -b -Q 'SELECT 1'"
          --health-interval 5s --health-timeout 10s --health-retries 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Install Redis and the drivers
        run: |
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/microsoft.deb" \
            https://packages.microsoft.com/config/ubuntu/24.04/packages-microsoft-prod.deb
          sudo dpkg --install --force-confnew "$RUNNER_TEMP/microsoft.deb"
          sudo apt-get update
          sudo ACCEPT_EULA=Y apt-get install --yes --no-install-recommends redis-server msodbcsql18 \
            freetds-bin tdsodbc python3-pyodbc python3-pymssql python3-tds php-cli php-sybase libdbd-sybase-perl libjtds-java
          mvn --batch-mode --quiet dependency:copy -Dartifact=com.microsoft.sqlserver:mssql-jdbc:13.4.0.jre11 \
            -Dmdep.stripVersion -DoutputDirectory="$RUNNER_TEMP"
      - name: Run the tests, one package at a time
        run: go test -p 1 -timeout 30m ./...
        env:
          TDSCACHE_TEST_BACKEND: sqlserver://sa:Throwaway-1433@127.0.0.1:1433
          TDSCACHE_TEST_JDBC: ${{ runner.temp }}/mssql-jdbc.jar
          TDSCACHE_TEST_ODBC: ODBC Driver 18 for SQL Server
          # SQL Server's self-signed certificate can have a negative serial number.
          GODEBUG: x509negativeserial=1
      - name: Prove the change sources
        if: ${{ !cancelled() }}
        run: |
          docker exec "$CONTAINER" /opt/mssql-tools18/bin/sqlcmd -C -U sa -P Throwaway-1433 -b -Q 'CREATE DATABASE proof'
          docker exec "$CONTAINER" /opt/mssql-tools18/bin/sqlcmd -C -U sa -P Throwaway-1433 -b -Q 'ALTER DATABASE proof SET CHANGE_TRACKING = ON'
          go run ./cmd/tdscache check --prove --database proof
        env:
          CONTAINER: ${{ job.services.sqlserver.id }}
          TDSCACHE_BACKEND: sqlserver://sa:Throwaway-1433@127.0.0.1:1433
