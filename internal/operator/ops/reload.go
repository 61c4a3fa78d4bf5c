package ops

import "net/http"

// Reloaded names the settings whose values a reload has found changed. It holds no values, since some are secrets.
type Reloaded struct {
	// Changed are now in force.
	Changed []string `json:"changed"`
	// NeedsRestart are not.
	NeedsRestart []string `json:"needs_restart"`
}

func (s *Site) reload(w http.ResponseWriter, _ *http.Request) {
	outcome, err := s.options.Reload()
	if err != nil {
		refuse(w, http.StatusUnprocessableEntity, "nothing has changed: "+err.Error())
		return
	}
	_ = answer(w, http.StatusOK).Encode(outcome)
}
