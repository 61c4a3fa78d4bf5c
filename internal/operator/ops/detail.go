package ops

import "net/http"

// detail is the page's data on one query, and no stable API.
type detail struct {
	query
	Cut          bool           `json:"cut"`
	Databases    []string       `json:"databases"`
	Logins       []string       `json:"logins"`
	Applications []string       `json:"applications"`
	Policies     []string       `json:"policies"`
	Tables       []string       `json:"tables"`
	Reasons      []detailReason `json:"reasons"`
}

type detailReason struct {
	Cause       string  `json:"cause"`
	Explanation string  `json:"explanation"`
	Subject     string  `json:"subject"`
	Cure        string  `json:"cure"`
	Applied     bool    `json:"applied"`
	Requests    int64   `json:"requests"`
	LostMS      float64 `json:"lost_ms"`
}

func (s *Site) serveDetail(w http.ResponseWriter, r *http.Request) {
	s.detailing.Lock()
	found, err := s.vitals.History.Detail(r.Context(), r.URL.Query().Get("hash"), recentWindow, recentRequests)
	s.detailing.Unlock()
	switch {
	case err != nil:
		refuse(w, http.StatusServiceUnavailable, "the history cannot be read: "+err.Error())
		return
	case found.Runs == 0:
		refuse(w, http.StatusNotFound, "no recent request has this query_hash")
		return
	}
	d := detail{
		query: queryOf(found.QuerySummary), Cut: found.Cut, Databases: found.Databases, Logins: found.Logins,
		Applications: found.Applications, Policies: found.Policies, Tables: found.Tables,
	}
	for _, r := range found.Reasons {
		d.Reasons = append(d.Reasons, detailReason{r.Cause, r.Explanation, r.Subject, r.Cure.Text, r.Cure.Applied, r.Requests, milliseconds(r.Lost)})
	}
	_ = answer(w, http.StatusOK).Encode(d)
}
