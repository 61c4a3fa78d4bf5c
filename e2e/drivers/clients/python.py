"""Runs a plan (see plan_test.go) with pyodbc, pymssql or python-tds."""
import json
import sys

plan = json.load(sys.stdin)
driver = sys.argv[1]
mars = "mars" in sys.argv[2:]


def connect():
    if driver == "pyodbc":
        import pyodbc
        password = plan["Password"].replace("}", "}}")
        return pyodbc.connect(
            f"Driver=FreeTDS;Server={plan['Host']};Port={plan['Port']};Database={plan['Database']};"
            f"UID={plan['User']};PWD={{{password}}};MARS_Connection={'Yes' if mars else 'No'}",
            autocommit=True)
    if driver == "pymssql":
        import pymssql
        return pymssql.connect(server=plan["Host"], port=plan["Port"], user=plan["User"],
                               password=plan["Password"], database=plan["Database"], autocommit=True)
    import pytds
    return pytds.connect(plan["Host"], port=plan["Port"], user=plan["User"], password=plan["Password"],
                         database=plan["Database"], autocommit=True, use_mars=mars)


def run(step):
    cursor = connection.cursor()
    if step["Region"]:
        cursor.execute(step["SQL"].replace("@region", "?" if driver == "pyodbc" else "%s"), (step["Region"],))
    else:
        cursor.execute(step["SQL"])
    for row in cursor.fetchall() if cursor.description else []:
        print(*row, sep="|")
    cursor.close()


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
