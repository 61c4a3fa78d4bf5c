// Package sqlitehost stands for a program that embeds tdscache and has a SQLite database of
// its own. It opens that database as early as a program can: while packages are initialized.
package sqlitehost

import (
	"database/sql"

	_ "modernc.org/sqlite" // This registers the driver.
)

// DB is the program's own database, which has been used by the time that any test runs.
var DB = open()

func open() *sql.DB {
	db, err := sql.Open("sqlite", ":memory:")
	if err == nil {
		err = db.Ping()
	}
	if err != nil {
		panic(err)
	}
	return db
}
