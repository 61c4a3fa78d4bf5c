package demo

import (
	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/sql/tsql"
)

// setMask takes the option MASKED or ADD MASKED.
func (c *column) setMask(option *tsql.Option) (err error) {
	function := tsql.FindOption(option.Args, "FUNCTION")
	if function == nil || c.computed != nil {
		return engine.Errorf(4928, "Column '%s' is computed, or no FUNCTION is given for its mask.", c.name)
	}
	c.maskFunction = function.Text()
	c.mask, err = engine.ParseMask(c.maskFunction)
	return err
}

// alterMask is ALTER COLUMN with ADD MASKED or DROP MASKED.
func (s *session) alterMask(o *object, old *column, change *tsql.Option) error {
	c := o.editColumn(old)
	switch change.Name {
	case "ADD MASKED":
		if err := c.setMask(change); err != nil {
			return err
		}
	case "DROP MASKED":
		c.mask, c.maskFunction = nil, ""
	default:
		return engine.Unsupported("ALTER COLUMN " + change.Name)
	}
	s.put(o)
	return nil
}

// maskFor returns what hides a column from the reader, or nil. An ownership chain does not lift a mask.
func (r *rights) maskFor(o *object, c *column) *engine.Mask {
	if c.mask == nil || r.onObject(o, c.id, "UNMASK") {
		return nil
	}
	return c.mask
}

func maskedColumnRows(q *scan, o *object) {
	for _, c := range o.columns {
		if c.mask != nil {
			q.row(number(o.id), text(c.name), number(c.id), one, text(c.maskFunction))
		}
	}
}
