package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tdscache/tdscache/internal/testrig/tdstest"
	"github.com/tdscache/tdscache/internal/testrig/testbed"
	"github.com/tdscache/tdscache/tds"
)

// classification is a DATACLASSIFICATION token of version 2, for the first of two columns.
func classification(label string) []byte {
	name := append([]byte{byte(len(label))}, tds.AppendText(nil, label)...)
	rank := []byte{20, 0, 0, 0}
	return slices.Concat([]byte{byte(tds.TokenDataClassification), 1, 0}, name, []byte{0, 0, 0}, rank,
		[]byte{2, 0, 1, 0, 0, 0, 0xFF, 0xFF}, rank, []byte{0, 0})
}

// labelledSite labels the reply to Total. The warehouse has no labels, so a table stands in for their view.
type labelledSite struct {
	site
	label atomic.Value
	shim  *testbed.Shim
}

func newLabelledSite(t *testing.T, flags ...string) *labelledSite {
	t.Helper()
	s, backend := &labelledSite{}, testbed.NewEmbedded(t)
	s.label.Store("")
	server := facade{answer: func(p *tdstest.Peer, r tdstest.Request, pass func() []byte) []byte {
		raw, label := pass(), s.label.Load().(string)
		if r.Text != testbed.Total || label == "" || p.Dialect.DataClassification == 0 {
			return raw
		}
		reply, _ := tds.DecodeReply(raw, p.Dialect)
		return slices.Concat(raw[:reply.Tokens[0].End], classification(label), raw[reply.Tokens[0].End:])
	}}.serve(t, backend)
	backend.Exec(t, `CREATE TABLE dbo.sensitivity_classifications (class int, major_id int, minor_id int, label sysname,
		label_id sysname NULL, information_type sysname NULL, information_type_id sysname NULL, [rank] int NULL)`)
	s.shim = testbed.NewShim(t, server.Addr())
	s.site = newSite(t, backend, s.shim.Route, flags...)
	return s
}

func (s *labelledSite) letMonitorSeeLabels() {
	const permission = "'VIEW ANY SENSITIVITY CLASSIFICATION'"
	s.shim.OnRequest(func(r *testbed.Request) {
		r.Replace(permission, fmt.Sprintf("%-*s", len(permission), "'VIEW DEFINITION'"))
		r.Replace("sys.sensitivity_", "dbo.sensitivity_")
	})
}

func (s *labelledSite) classify(t *testing.T, label string) {
	t.Helper()
	s.Exec(t, "DELETE FROM dbo.sensitivity_classifications",
		"INSERT INTO dbo.sensitivity_classifications (class, major_id, minor_id, label) VALUES (1, OBJECT_ID('dbo.sales'), 3, '"+label+"')")
	s.label.Store(label)
}

func (s *labelledSite) reader(t *testing.T) pair {
	t.Helper()
	return s.pair(t, tdstest.Options{Features: tds.Features{{ID: tds.FeatureDataClassification, Data: []byte{2}}}})
}

func TestSensitivityLabelsAreReplayedUntilTheyChange(t *testing.T) {
	// Under proxy, nothing but the labels themselves shows their change. Under log, the monitor need not see them.
	for _, source := range []string{"proxy", "log"} {
		s := newLabelledSite(t, "--changes="+source)
		if source == "proxy" {
			s.letMonitorSeeLabels()
		}
		p := s.reader(t)
		p.warm(total)
		for _, label := range []string{"General", "Confidential"} {
			s.classify(t, label)
			if got := p.warm(total); !bytes.Contains(got.Raw, classification(label)) {
				t.Errorf("%s: the hit lacks the label %s: %x", source, label, got.Raw)
			}
		}
		if got := s.pair(t, tdstest.Options{}).warm(total); bytes.Contains(got.Raw, classification("Confidential")) {
			t.Errorf("%s: a client that did not ask got the label", source)
		}
	}
}

func TestSensitivityLabelsThatCouldChangeUnseenAreRefused(t *testing.T) {
	s := newLabelledSite(t, "--changes=proxy")
	s.classify(t, "General")
	p := s.reader(t)
	p.miss(total)
	p.miss(total)
	if reason := s.history(t)[0]; !strings.Contains(reason, "VIEW ANY SENSITIVITY CLASSIFICATION") {
		t.Errorf("the reason is %q", reason)
	}
}
