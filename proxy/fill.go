package proxy

import (
	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/operator/insights"
	"github.com/tdscache/tdscache/internal/planner"
	"github.com/tdscache/tdscache/internal/planner/request"
	"github.com/tdscache/tdscache/tds"
)

// finishFill tells a fill what its captured reply holds, and lets it store or compare that.
func (ch *channel) finishFill(f *planner.Fill, j *job, reply *summary) {
	described := planner.Reply{Status: j.record.Status, Rows: reply.rows, Dialect: ch.login.Dialect}
	if f.Captured() != nil && j.record.Status == insights.Succeeded {
		var verdict eligibility.Verdict
		described.Types, verdict = makeReplayable(f, j.Calls[0], reply, ch.login.Dialect)
		if !verdict.Cacheable() {
			f.Refuse(verdict)
		}
	}
	f.Finish(described, &j.record)
}

// makeReplayable takes this session's handle out of the reply, and returns its columns' types.
func makeReplayable(f *planner.Fill, call planner.Call, reply *summary, dialect tds.Dialect) (types []string, verdict eligibility.Verdict) {
	if reply.tainted {
		return nil, eligibility.Verdict{Rule: reply.unreplayable}
	}
	for _, at := range reply.metadata {
		columns, err := tds.ParseColumns(f.Captured()[at[0]:at[1]], dialect)
		if err != nil || columns == nil {
			return nil, eligibility.Verdict{Rule: eligibility.ReplyUnknownToken, Detail: "no column metadata"}
		}
		for _, column := range columns {
			if column.Flags&tds.ColumnEncrypted != 0 {
				return nil, eligibility.Verdict{Rule: eligibility.EncryptedColumn}
			}
			types = append(types, column.Type.SQLName())
		}
	}
	switch {
	case call.Kind == request.PrepareAndExecute && len(reply.returned) == 1:
		f.Cut(int(reply.firstReturn[0]), int(reply.firstReturn[1]))
	case len(reply.returned) > 0 && !call.HasOutput:
		return nil, eligibility.Verdict{Rule: eligibility.ReplySessionState, Detail: "an output value that was not asked for"}
	}
	return types, cacheable
}
