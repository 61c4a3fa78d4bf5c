package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

const (
	maxSalesRows = 100_000_000
	salesPerStep = 50_000

	productCount  = 200
	storeCount    = 50
	customerCount = 5000
	dayCount      = 1096 // 2023 to 2025
)

var firstDay = time.Date(2023, time.January, 1, 0, 0, 0, 0, time.UTC)

const schemaScript = `
CREATE DATABASE demo;
USE demo;
ALTER DATABASE demo SET CHANGE_TRACKING = ON;
CREATE TABLE dbo.sales (id int PRIMARY KEY, sale_date date NOT NULL, product_id int NOT NULL, store_id int NOT NULL,
	customer_id int NOT NULL, quantity int NOT NULL, amount decimal(12, 2) NOT NULL);
CREATE TABLE dbo.products (id int PRIMARY KEY, name nvarchar(50) NOT NULL, category nvarchar(30) NOT NULL, price decimal(10, 2) NOT NULL);
CREATE TABLE dbo.stores (id int PRIMARY KEY, name nvarchar(50) NOT NULL, region nvarchar(30) NOT NULL);
CREATE TABLE dbo.customers (id int PRIMARY KEY, name nvarchar(50) NOT NULL, segment nvarchar(30) NOT NULL);
CREATE TABLE dbo.dates (date date PRIMARY KEY, year int NOT NULL, quarter int NOT NULL, month int NOT NULL, day int NOT NULL);
CREATE TABLE dbo.notes (id int PRIMARY KEY, body nvarchar(400) NULL);`

// untrackedTables have no Change Tracking, like most tables of most databases.
var untrackedTables = []string{"products", "stores", "dates"}

// generated says how a table's rows follow from their number n, as SQLite text for the stored values.
type generated struct {
	table  string
	rows   int
	values []string
}

func tables(salesRows int) []generated {
	product := pick(1, productCount)
	quantity := pick(2, 5)
	calendar := func(format string) string {
		return fmt.Sprintf("CAST(strftime('%s', '%s', (n - 1) || ' days') AS INTEGER)", format, firstDay.Format(time.DateOnly))
	}
	return []generated{
		{"products", productCount, []string{"n", "'Product ' || n", cycle("Bikes", "Books", "Clothing", "Electronics", "Food", "Garden", "Sports", "Toys"), cents("n")}},
		{"stores", storeCount, []string{"n", "'Store ' || n", cycle("North", "South", "East", "West", "Central")}},
		{"customers", customerCount, []string{"n", "'Customer ' || n", cycle("Consumer", "Business", "Public")}},
		{"dates", dayCount, []string{day("n"), calendar("%Y"), "(" + calendar("%m") + " + 2) / 3", calendar("%m"), calendar("%d")}},
		{"notes", 3, []string{"n", "'Note ' || n"}},
		{"sales", salesRows, []string{"n", day(pick(3, dayCount)), product, pick(4, storeCount), pick(5, customerCount), quantity, quantity + " * " + cents(product)}},
	}
}

// pick is a number from 1 to count that looks random. Picks with different seeds look unrelated.
func pick(seed, count int) string {
	return fmt.Sprintf("((n * %d + %d) %% 2147483647 * (n + %d) %% 2147483629 %% %d + 1)", 1103515245+seed*97_654_321, seed*12345, seed*7919, count)
}

func cycle(names ...string) string {
	return fmt.Sprintf(`'["%s"]' ->> ((n - 1) %% %d)`, strings.Join(names, `","`), len(names))
}

// cents is a product's price.
func cents(product string) string { return "(" + product + " * 7919 % 200 * 50 + 199)" }

func day(number string) string {
	first := engine.Time(firstDay).Int()
	return fmt.Sprintf("%d + (%s - 1) * %d", first, number, engine.Time(firstDay.AddDate(0, 0, 1)).Int()-first)
}

// generate builds the star schema. The rows go straight into SQLite, before anyone can connect and before tracking is on.
func (s *session) generate(ctx context.Context, options Options) error {
	s.ctx, s.who, s.database = ctx, identity{login: saID}, masterID
	if err := s.script("PRAGMA journal_mode = OFF"); err != nil {
		return err
	}
	if err := s.setUp(schemaScript); err != nil {
		return err
	}
	var track string
	for _, t := range tables(options.SalesRows) {
		o := s.scope().lookup(tsql.ObjectName{Object: t.table})
		for done := 0; done < t.rows; {
			next := min(done+salesPerStep, t.rows)
			if err := s.script("WITH RECURSIVE numbers (n) AS (SELECT " + strconv.Itoa(done+1) + " UNION ALL SELECT n + 1 FROM numbers WHERE n < " + strconv.Itoa(next) +
				") INSERT INTO " + o.stored() + " SELECT " + strings.Join(t.values, ", ") + " FROM numbers"); err != nil {
				return err
			}
			done = next
			if t.table == "sales" && options.Progress != nil {
				options.Progress(done, t.rows)
			}
		}
		o.counters.rows.Store(int64(t.rows))
		if !slices.Contains(untrackedTables, t.table) {
			track += "ALTER TABLE " + t.table + " ENABLE CHANGE_TRACKING;"
		}
	}
	if err := s.script("PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return s.setUp(track)
}

// setUp runs T-SQL with no client to report to, and returns its first error.
func (s *session) setUp(script string) error {
	s.frame, s.reply = newFrame(""), &reply{out: io.Discard, packetSize: tds.DefaultPacketSize}
	s.frame.trying = true
	if err := s.runBatch(script); err != nil {
		return err
	}
	return s.refresh()
}
