package tds

// Reply is a whole reply, decoded.
type Reply struct {
	Results        []ResultSet
	Messages       []Message // INFO and ERROR, in order
	Dones          []Done
	EnvChanges     []EnvChange
	ReturnStatuses []int32
	ReturnValues   []ReturnValue
	LoginAck       *LoginAck
	Features       Features // acknowledged
	Tokens         []Token  // everything but the rows, in order
	Dialect        Dialect  // as it stands after this reply
}

// ResultSet is the columns and rows of one SELECT.
type ResultSet struct {
	Columns []Column
	Rows    [][]Value
	RawRows [][]byte // each row's token, type byte included
}

// Err returns the first ERROR token as a [Message], or nil.
func (r Reply) Err() error {
	for _, m := range r.Messages {
		if m.IsError {
			return m
		}
	}
	return nil
}

// DecodeReply decodes the payload of a whole reply. An ERROR token is not an
// error here: see [Reply.Err]. On error, the result holds what came before.
func DecodeReply(payload []byte, d Dialect) (Reply, error) {
	decoder := replyDecoder{payload: payload, budget: newCellBudget(payload)}
	var s *Scanner
	s = NewScanner(d, func(t Token) {
		decoder.reply.Dialect = s.Dialect()
		decoder.add(t)
	})
	decoder.reply.Dialect = d
	err := s.Feed(payload)
	if err == nil && !s.AtBoundary() {
		err = malformed("the reply ends inside a token")
	}
	if err == nil {
		decoder.addRows(int64(len(payload)))
	}
	if decoder.err != nil {
		err = decoder.err
	}
	return decoder.reply, err
}

type replyDecoder struct {
	payload []byte
	end     int64 // of the last token
	budget  cellBudget
	reply   Reply
	err     error
}

// addRows decodes the gap between two tokens, where the scanner saw only rows.
func (d *replyDecoder) addRows(end int64) {
	if d.err != nil || d.end == end {
		return
	}
	result := &d.reply.Results[len(d.reply.Results)-1]
	c := cursor{rest: d.payload[d.end:end]}
	for len(c.rest) > 0 {
		mark := c.rest
		if row := c.rowToken(result.Columns, &d.budget, inReply); c.err == nil {
			result.Rows, result.RawRows = append(result.Rows, row), append(result.RawRows, c.since(mark))
		}
	}
	d.err = c.finish("a row")
}

func (d *replyDecoder) add(t Token) {
	if d.addRows(t.Start); d.err != nil {
		return
	}
	d.end, t.Raw = t.End, d.payload[t.Start:t.End:t.End]
	r := &d.reply
	r.Tokens = append(r.Tokens, t)
	switch t.Type {
	case TokenColMetadata:
		var columns []Column
		columns, d.err = ParseColumns(t.Raw, r.Dialect)
		r.Results = append(r.Results, ResultSet{Columns: columns})
	case TokenInfo, TokenError:
		d.err = collect(&r.Messages, t.Raw, ParseMessage)
	case TokenDone, TokenDoneProc, TokenDoneInProc:
		d.err = collect(&r.Dones, t.Raw, ParseDone)
	case TokenEnvChange:
		d.err = collect(&r.EnvChanges, t.Raw, ParseEnvChange)
	case TokenReturnStatus:
		d.err = collect(&r.ReturnStatuses, t.Raw, parseReturnStatus)
	case TokenReturnValue:
		d.err = collect(&r.ReturnValues, t.Raw, func(raw []byte) (ReturnValue, error) { return ParseReturnValue(raw, r.Dialect) })
	case TokenLoginAck:
		r.LoginAck = new(LoginAck)
		*r.LoginAck, d.err = parseLoginAck(t.Raw)
	case TokenFeatureAck:
		r.Features, d.err = parseFeatureAck(t.Raw)
	}
}

func collect[T any](list *[]T, raw []byte, parse func([]byte) (T, error)) error {
	item, err := parse(raw)
	if err == nil {
		*list = append(*list, item)
	}
	return err
}
