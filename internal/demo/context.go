package demo

import "github.com/tdscache/tdscache/internal/sql/engine"

// contextValue is one value of SESSION_CONTEXT.
type contextValue struct {
	engine.Value
	readOnly bool
}

func (s *session) setSessionContext(args []*argument) error {
	key, value := args[0].Text(), args[1].Value
	old := s.context[key]
	switch {
	case args[0].IsNull() || value.Type.Length == engine.Max:
		return engine.Errorf(15600, "An invalid parameter or option was specified for procedure 'sp_set_session_context'.")
	case old.readOnly:
		return engine.Errorf(15664, "Cannot set key '%s' in the session context. The key has been set as read_only for this session.", key)
	case value.Type != old.Type:
		clear(s.plans)
	}
	s.context[key] = contextValue{value, args[2].Int() != 0}
	return nil
}

// sessionContext binds SESSION_CONTEXT. The engine's types are fixed when it compiles, so the result has the type
// of the value that the key has now, and plans are dropped when that changes. A key that is no literal gives text.
func (s *session) sessionContext(key engine.Value) *engine.Function {
	typ := longName
	if now := s.context[key.Text()]; !key.IsNull() && !now.IsNull() {
		typ = now.Type
	}
	return &engine.Function{Type: variant(typ), Params: takesName, Call: func(args []engine.Value) (engine.Datum, error) {
		v := s.context[args[0].Text()]
		if v.IsNull() {
			return null, nil
		}
		converted, err := v.Convert(typ)
		return converted.Datum, err
	}}
}

var contextInfoType = engine.Type{Kind: engine.KindBinary, Length: 128}

// setContextInfo is SET CONTEXT_INFO. Unlike other settings, it outlasts the procedure that sets it.
func (s *session) setContextInfo(v engine.Value) error {
	if v.IsNull() || isString(v.Type) {
		return engine.Errorf(2743, "SET CONTEXT_INFO option requires varbinary (128) NOT NULL parameter.")
	}
	v, err := v.Convert(contextInfoType)
	if err == nil {
		s.contextInfo = v.Datum
	}
	return err
}
