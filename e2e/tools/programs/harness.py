"""What the Python programs share: the requests of program_test.go, and the way to the backend."""
import json
import os
import sys

from sqlalchemy.dialects.mssql.pymssql import MSDialect_pymssql
from sqlalchemy.engine import URL

# conda-forge's Superset comes without pymssql, and Debian's is built for the same Python.
sys.path.append("/usr/lib/python3/dist-packages")


def url(source):
    return URL.create("mssql+pymssql", source["User"], source["Password"], source["Host"], int(source["Port"]), source["Database"])


def allow_for_babelfish():
    """Babelfish 4.2 cannot answer these questions of SQLAlchemy's, with or without a proxy."""
    MSDialect_pymssql.get_isolation_level = lambda *_: "READ COMMITTED"
    MSDialect_pymssql._get_server_version_info = lambda *_: (12, 0, 2000, 8)
    MSDialect_pymssql.get_foreign_keys = lambda *_, **__: []


def serve(connect, charts):
    """Calls connect for each source, and then a chart with what that returned."""
    with os.fdopen(3, "w", buffering=1) as answers:
        for line in sys.stdin:
            request = json.loads(line)
            if source := request["Source"]:
                if source["Babelfish"]:
                    allow_for_babelfish()
                connected, answer = connect(source), len(charts)
            else:
                answer = charts[request["Chart"]](connected)
            print(json.dumps(answer), file=answers)
