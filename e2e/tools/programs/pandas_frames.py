"""Reads data frames through a pooled SQLAlchemy engine with reflected tables, as a notebook does."""
from datetime import datetime
from types import SimpleNamespace

import pandas
from sqlalchemy import MetaData, Table, create_engine, extract, func, select, text

import harness


def connect(source):
    engine = create_engine(harness.url(source))
    tables = {name: Table(name, MetaData(schema="dbo"), autoload_with=engine) for name in ("sales", "stores")}
    return SimpleNamespace(engine=engine, **tables)


def frame(query):
    def read(db):
        result = pandas.read_sql(query(db.sales, db.stores), db.engine)
        return [str(result.dtypes), result.to_csv()]
    return read


def by_month(sales, _):
    month = extract("month", sales.c.sold)
    return select(month.label("month"), func.sum(sales.c.amount)).where(sales.c.sold >= datetime(2024, 1, 1)).group_by(month).order_by(month)


harness.serve(connect, [
    frame(lambda sales, stores: select(stores.c.region, func.sum(sales.c.amount), func.count())
          .join_from(sales, stores, sales.c.store_id == stores.c.id).group_by(stores.c.region).order_by(stores.c.region)),
    frame(by_month),
    frame(lambda sales, _: select(sales).where(sales.c.quantity.in_([4, 5])).order_by(sales.c.id.desc()).limit(100).offset(100)),
    frame(lambda *_: text("SELECT product_id, AVG(amount) AS mean FROM dbo.sales WHERE store_id = :store GROUP BY product_id ORDER BY product_id")
          .bindparams(store=3)),
])
