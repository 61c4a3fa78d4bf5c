# tdscache serve --config tdscache.yaml
# Every flag is a key: see docs/configuration.md. Relative paths start at this file's folder.

# One line, such as: sqlserver://tdscache_monitor:PASSWORD@db.example.com:1433?encrypt=true
backend-file: backend.txt
data-dir: data

# Other machines can connect only once this names an address that they can reach, such as 0.0.0.0:14330.
listen: 127.0.0.1:14330

memory-size: 1GiB
disk-size: 20GiB
exclude-logins: [etl]

databases:
  dashboards:
    cache: true
    rules: extended
    max-staleness: 10s
    exclude-tables: [dbo.load_queue]

# The first that matches a query wins: see docs/policies.md.
policies:
  - name: reports
    application: 'Power BI*'
    max-staleness: 5m
