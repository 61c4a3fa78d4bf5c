package extended

import (
	"fmt"

	"github.com/tdscache/tdscache/tds"
)

// transactionStyle is one way in which clients open a transaction and end it.
type transactionStyle struct{ begin, end []request }

func (g *traffic) transactionStyle() transactionStyle {
	var (
		begin        = batch("BEGIN TRAN")
		end          = batch(pick(g, "COMMIT", "COMMIT", "IF @@TRANCOUNT > 0 COMMIT TRAN", "ROLLBACK"))
		driverBegin  = transact("(the driver begins)", tds.TransactionRequest{Op: tds.TransactionBegin})
		driverCommit = transact("(the driver commits)", tds.TransactionRequest{Op: tds.TransactionCommit})
		// ODBC with autocommit off begins the next transaction as it commits.
		driverChain = transact("(the driver commits and begins)", tds.TransactionRequest{Op: tds.TransactionCommit, Chain: true})
	)
	return inTurn(g, "transaction styles",
		transactionStyle{[]request{begin}, []request{end}},
		transactionStyle{[]request{begin, begin}, []request{batch("COMMIT"), end}},
		transactionStyle{[]request{batch("SET IMPLICIT_TRANSACTIONS ON")}, []request{end}},
		transactionStyle{[]request{driverBegin}, []request{driverCommit}},
		transactionStyle{[]request{driverBegin, begin}, []request{driverChain, batch("COMMIT"), driverChain}},
	)
}

// playTransactionElsewhere writes the cached database from a session that is in another
// one when it begins, writes or commits. Readers ask after each of its requests from the write on.
func (g *traffic) playTransactionElsewhere() {
	anywhere := func() request { return batch("USE " + pick(g, "master", g.other, g.other, g.bed.Database)) }
	send := func(r request) {
		g.note("the roaming writer", r.text)
		if err := r.send(g.roamer).Err(); err != nil {
			g.note("the roaming writer's error", err.Error())
		}
	}
	query, style := batch("SELECT SUM(n) FROM dbo.totals"), g.transactionStyle()
	send(anywhere())
	for _, r := range style.begin {
		send(r)
	}
	if g.IntN(4) == 0 {
		send(anywhere())
	}
	write := fmt.Sprintf("UPDATE %s.%s.totals SET n = n + 1", g.bed.Database, pick(g, "dbo", ""))
	g.note("the roaming writer", write)
	g.roamer.Exec(write)
	for _, r := range style.end {
		if g.IntN(4) == 0 {
			send(anywhere())
		}
		g.askAround(query)
		send(r)
	}
	g.askAround(query)
	send(batch("SET IMPLICIT_TRANSACTIONS OFF; " + endTransaction))
}
