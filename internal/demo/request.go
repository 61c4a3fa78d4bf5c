package demo

import (
	"context"
	"errors"
	"fmt"

	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/tds"
)

// handle runs one request and writes all of its reply but the end. An error ends the connection.
func (s *session) handle(ctx context.Context, header tds.Header, payload []byte, out *reply) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx, s.reply, s.frame = ctx, out, newFrame("")
	var err error
	if header.Status&(tds.StatusReset|tds.StatusResetKeepTransaction) != 0 {
		err = s.reset(header.Status&tds.StatusReset == 0)
	}
	if err == nil {
		err = s.refresh()
	}
	if err == nil {
		err = s.dispatch(header.Type, payload)
	}
	if errors.Is(err, tds.ErrMalformed) {
		err = classed(fatalClass, engine.Errorf(4002, "The incoming tabular data stream (TDS) protocol stream is incorrect: %v", err))
	}
	err = errors.Join(s.fail(err, nil), s.settle())
	s.publishStatus()
	if errors.Is(err, jumpClose) {
		return err
	}
	return nil
}

// settle rolls back a transaction that must not outlive its request.
func (s *session) settle() error {
	if s.tx.doomed && s.ctx.Err() == nil {
		s.reply.message(asMessage(engine.Errorf(3998, "Uncommittable transaction is detected at the end of the batch. The transaction is rolled back.")))
		defer s.reply.done(tds.Done{Status: tds.DoneError})
	}
	if s.tx.doomed || s.ctx.Err() != nil && s.settings.on(tsql.XactAbortBit) {
		return s.rollback()
	}
	return nil
}

func (s *session) dispatch(kind tds.PacketType, payload []byte) error {
	bulk := s.bulk
	s.bulk = nil
	if kind == tds.PacketBulk && bulk != nil {
		return s.load(bulk, payload)
	}
	if kind != tds.PacketBatch && kind != tds.PacketRPC && kind != tds.PacketTransaction {
		return fmt.Errorf("%w: an unexpected %s message", tds.ErrMalformed, kind)
	}
	request, err := tds.SplitRequest(kind, payload, s.dialect)
	switch {
	case err != nil:
		return err
	case kind == tds.PacketRPC:
		return s.runCalls(request.Body)
	case kind == tds.PacketTransaction:
		return s.manageTransaction(request.Body)
	}
	text, _ := tds.DecodeText(request.Body)
	return s.runBatch(text)
}

func (s *session) manageTransaction(body []byte) error {
	request, err := tds.ParseTransactionRequest(body)
	if err != nil {
		return err
	}
	switch request.Op {
	case tds.TransactionBegin:
		s.begin(request.Name)
	case tds.TransactionCommit:
		err = s.commit()
	case tds.TransactionRollback:
		err = s.rollbackTo(request.Name)
	case tds.TransactionSave:
		err = s.save(request.Name)
	default:
		err = engine.Unsupported("distributed transactions")
	}
	if err != nil {
		return err
	}
	if request.Chain {
		s.begin(request.NextName)
	}
	if level := int(request.Isolation); level > 0 && level <= len(isolationLevels) {
		s.settings.isolation = level
	}
	s.succeeded(0)
	return nil
}

func (s *session) runCalls(body []byte) error {
	calls, err := tds.ParseRPC(body, s.dialect)
	for i, call := range calls {
		done := tds.Done{Type: tds.TokenDoneProc, Command: tds.CommandExecute}
		if i < len(calls)-1 {
			done.Status = tds.DoneRPCInBatch
		}
		s.frame.isCall = true
		if !call.NoExec {
			err = s.fail(s.runCall(call), nil)
		}
		if s.ctx.Err() != nil {
			return s.ctx.Err()
		}
		if err != nil || call.NoExec {
			done.Status |= tds.DoneError
		}
		if s.reply.done(done); errors.Is(err, jumpClose) {
			break
		}
	}
	return err
}

func (s *session) runCall(call tds.Call) error {
	name, err := tsql.ObjectName{Object: call.ID.String()}, s.refresh()
	if call.Name != "" && err == nil {
		name, err = tsql.ParseName(call.Name)
	}
	if err != nil {
		return err
	}
	args := make([]*argument, len(call.Params))
	for i, p := range call.Params {
		if p.Type.ID == tds.TypeTable {
			return engine.Unsupported("table-valued parameters")
		}
		args[i] = &argument{name: p.Name, output: p.Status&tds.ParamOutput != 0, omitted: p.Status&tds.ParamDefault != 0}
		if args[i].Value, err = engine.ValueFromTDS(p.Type, p.Value); err != nil {
			return err
		}
	}
	status, err := s.callProcedure(name, args)
	if err != nil {
		return err
	}
	s.reply.returnStatus(status)
	for i, arg := range args {
		if arg.output && err == nil {
			err = s.reply.returnValue(tds.ReturnValue{Ordinal: uint16(i), Name: arg.name, Type: arg.Type.TypeInfo(), Value: arg.TDS()})
		}
	}
	return err
}

// bulkLoad is an INSERT BULK whose rows are to come in the next message.
type bulkLoad struct {
	table   tsql.ObjectName
	columns []string
}

func (s *session) expectBulk(st *tsql.BulkLoad) error {
	if st.Kind != "INSERT BULK" {
		return engine.Unsupported(st.Kind)
	}
	if s.scope().lookup(st.Table) == nil {
		return errInvalidObject(st.Table)
	}
	s.bulk = &bulkLoad{table: st.Table}
	for _, c := range st.Columns {
		s.bulk.columns = append(s.bulk.columns, c.Name)
	}
	return nil
}

func (s *session) load(bulk *bulkLoad, payload []byte) error {
	table, err := tds.ParseBulk(payload, s.dialect)
	if err != nil {
		return err
	}
	var rows capture
	for _, c := range table.Columns {
		v, err := engine.ValueFromTDS(c.Type, tds.Null())
		if err != nil {
			return err
		}
		rows.columns = append(rows.columns, engine.Column{Type: v.Type})
	}
	for _, values := range table.Rows {
		row := make([]engine.Datum, len(values))
		for i, value := range values {
			v, err := engine.ValueFromTDS(table.Columns[i].Type, value)
			if err != nil {
				return err
			}
			row[i] = v.Datum
		}
		rows.rows = append(rows.rows, row)
	}
	defer func(before settings) { s.settings = before }(s.settings)
	s.settings.rowLimit, s.settings.identityInsert = 0, 0
	if o := s.scope().lookup(bulk.table); o != nil && bulk.keepsIdentity(o) {
		s.settings.identityInsert = o.id
	}
	return s.insertRows(&tsql.Table{Name: bulk.table}, bulk.columns, &rows)
}

func (b *bulkLoad) keepsIdentity(o *object) bool {
	for _, name := range b.columns {
		if c := o.columnNamed(name); c != nil && c.identity != nil {
			return true
		}
	}
	return false
}
