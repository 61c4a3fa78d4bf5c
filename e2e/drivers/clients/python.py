"""Runs a plan (see plan_test.go) with pyodbc, pymssql or python-tds."""
import json
import sys

plan = json.load(sys.stdin)
driver = sys.argv[1]
mars = "mars" in sys.argv[2:]
autocommit = "defaults" not in sys.argv[2:]


def connect():
    if driver == "pyodbc":
        import pyodbc
        password = plan["Password"].replace("}", "}}")
        server = f"Driver=FreeTDS;Server={plan['Host']};Port={plan['Port']}"
        if plan["ODBCDriver"]:
            server = (f"Driver={{{plan['ODBCDriver']}}};Server={plan['Host']},{plan['Port']};"
                      f"Encrypt={'yes' if plan['Encrypt'] else 'no'};TrustServerCertificate=yes")
        return pyodbc.connect(
            f"{server};Database={plan['Database']};"
            f"UID={plan['User']};PWD={{{password}}};MARS_Connection={'Yes' if mars else 'No'}",
            autocommit=autocommit)
    if driver == "pymssql":
        import pymssql
        return pymssql.connect(server=plan["Host"], port=plan["Port"], user=plan["User"],
                               password=plan["Password"], database=plan["Database"], autocommit=autocommit)
    import pytds
    return pytds.connect(plan["Host"], port=plan["Port"], user=plan["User"], password=plan["Password"],
                         database=plan["Database"], autocommit=autocommit, use_mars=mars)


def run(step):
    cursor = connection.cursor()
    if step["Region"]:
        cursor.execute(step["SQL"].replace("@region", "?" if driver == "pyodbc" else "%s"), (step["Region"],))
    else:
        cursor.execute(step["SQL"])
    wrote = not cursor.description
    for row in [] if wrote else cursor.fetchall():
        print(*row, sep="|")
    cursor.close()
    if wrote and not autocommit:
        connection.commit()


connection = connect()
for step in plan["Steps"]:
    if mars:
        held = connection.cursor()
        held.execute(plan["Held"])
        first = held.fetchone()
    run(step)
    if mars:
        print("held", first[0] + sum(row[0] for row in held.fetchall()))
        held.close()
    print(plan["Separator"])
connection.close()
