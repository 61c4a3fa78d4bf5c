"""Asks a new Superset for its charts' data, by the requests that its pages send."""
import os
import secrets

import harness

# Superset's only telemetry is a pixel on its pages, and none is loaded. Its own cache of data is off by default.
os.environ.update(SUPERSET_HOME=os.environ["TOOL_HOME"], SUPERSET_SECRET_KEY=secrets.token_hex(), SCARF_ANALYTICS="false")

from superset import db, security_manager
from superset.app import create_app

app = create_app()
app.config["WTF_CSRF_ENABLED"] = False
site, password = app.test_client(), secrets.token_hex()


def post(path, body, **options):
    reply = site.post("/api/v1/" + path, json=body, **options)
    if reply.status_code >= 300:
        raise RuntimeError(f"{path}: {reply.status_code} {reply.text}")
    return reply.json


with app.app_context():
    from flask_appbuilder import Model
    from superset import appbuilder
    from superset.db_engine_specs.mssql import MssqlEngineSpec
    Model.metadata.create_all(db.engine)
    appbuilder.add_permissions(update_perms=True)
    security_manager.sync_role_definitions()
    security_manager.add_user("viewer", "A", "Viewer", "viewer@example.com", security_manager.find_role("Admin"), password)
token = post("security/login", {"username": "viewer", "password": password, "provider": "db"})["access_token"]
site.environ_base["HTTP_AUTHORIZATION"] = "Bearer " + token


def connect(source):
    if source["Babelfish"]:  # 4.2 lacks CONVERT's style 126.
        MssqlEngineSpec.convert_dttm = classmethod(lambda _, __, when, db_extra=None: f"CAST('{when.isoformat()}' AS DATETIME)")
    uri = harness.url(source).render_as_string(hide_password=False)
    database = post("database/", {"database_name": "shop" + source["Port"], "sqlalchemy_uri": uri})["id"]
    joined = "SELECT t.region, s.product_id, s.amount, s.sold FROM dbo.sales s JOIN dbo.stores t ON t.id = s.store_id"
    return {
        "sales": post("dataset/", {"database": database, "schema": "dbo", "table_name": "sales"})["id"],
        "regions": post("dataset/", {"database": database, "schema": "dbo", "table_name": "regions", "sql": joined})["id"],
    }


def chart(dataset, **query):
    def load(datasets):
        body = {"datasource": {"id": datasets[dataset], "type": "table"}, "queries": [{"row_limit": 1000, **query}]}
        result = post("chart/data", body)["result"][0]
        return [result["colnames"], result["coltypes"], result["data"]]
    return load


def metric(aggregate, column):
    return {"expressionType": "SIMPLE", "aggregate": aggregate, "column": {"column_name": column}, "label": f"{aggregate}({column})"}


def every(grain):
    return {"columnType": "BASE_AXIS", "expressionType": "SQL", "sqlExpression": "sold", "label": "sold", "timeGrain": grain}


revenue = metric("SUM", "amount")
in_2024 = {"col": "sold", "op": "TEMPORAL_RANGE", "val": "2024-01-01 : 2025-01-01"}

harness.serve(connect, [
    chart("sales", metrics=[revenue]),
    chart("sales", metrics=[revenue], columns=[every("P1M")], filters=[in_2024], orderby=[[revenue, False]]),
    chart("sales", metrics=[revenue, "count"], columns=[every("P1D")], orderby=[[revenue, False], ["sold", True]]),
    chart("sales", metrics=[metric("COUNT_DISTINCT", "customer_id")], columns=["store_id"], orderby=[["store_id", True]]),
    chart("sales", metrics=[revenue], columns=[every("P1Y"), "product_id"], series_columns=["product_id"], series_limit=3,
          orderby=[[revenue, False]]),
    chart("sales", columns=["id", "sold", "amount"], filters=[{"col": "quantity", "op": "IN", "val": [4, 5]}], orderby=[["id", False]], row_limit=100),
    chart("regions", metrics=[revenue], columns=["region"], orderby=[[revenue, False]]),
    chart("regions", metrics=[metric("AVG", "amount")], columns=["product_id"], filters=[{"col": "region", "op": "==", "val": "Süd"}],
          orderby=[["product_id", True]]),
])
