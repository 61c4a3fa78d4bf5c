package ops

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/tdscache/tdscache/internal/sql/tsql"
	"github.com/tdscache/tdscache/proxy"
)

const maxBody = 1 << 20

type invalidation struct {
	Database string   `json:"database"`
	Tables   []string `json:"tables,omitempty"`
}

func (s *Site) invalidate(w http.ResponseWriter, r *http.Request) {
	if body, ok := s.void(w, r); ok {
		_ = answer(w, http.StatusOK).Encode(body)
	}
}

// void invalidates what the request names, or else refuses it.
func (s *Site) void(w http.ResponseWriter, r *http.Request) (body invalidation, ok bool) {
	const form = `send {"database": "name", "tables": ["schema.table"]}, or leave tables out for all`
	if err := decoder(w, r).Decode(&body); err != nil {
		refuse(w, http.StatusBadRequest, err.Error()+"; "+form)
		return body, false
	}
	body.Database = strings.TrimSpace(body.Database)
	if body.Database == "" {
		refuse(w, http.StatusBadRequest, "no database; "+form)
		return body, false
	}
	if name, err := tsql.ParseName(body.Database); err == nil && name.IsBare() {
		body.Database = name.Object
	}
	// A load job that misspells its database must not be told that all is well.
	if !s.proxy.Caches(body.Database) {
		refuse(w, http.StatusNotFound, "result set caching is not on for a database named "+body.Database)
		return body, false
	}
	if err := s.proxy.Invalidate(body.Database, body.Tables...); errors.Is(err, proxy.ErrNotEverywhere) {
		refuse(w, http.StatusServiceUnavailable, err.Error()+"; to be sure, send this again, or to each node")
		return body, false
	} else if err != nil {
		refuse(w, http.StatusUnprocessableEntity, err.Error())
		return body, false
	}
	// The voiding comes first, so that it never waits for the backend.
	if missing := s.vitals.Missing(r.Context(), body.Database, body.Tables); len(missing) > 0 {
		refuse(w, http.StatusNotFound, "the database "+body.Database+" has no table or view named "+strings.Join(missing, ", ")+
			"; the results of any other that was named are void")
		return body, false
	}
	return body, true
}

type bypassSwitch struct {
	Bypass *bool `json:"bypass"`
}

func (s *Site) bypass(w http.ResponseWriter, r *http.Request) {
	var body bypassSwitch
	if err := decoder(w, r).Decode(&body); err != nil || body.Bypass == nil {
		refuse(w, http.StatusBadRequest, `send {"bypass": true} to stop serving from the cache, or {"bypass": false} to resume`)
		return
	}
	s.proxy.SetBypass(*body.Bypass)
	s.options.Logger.Info("the bypass switch was set", "bypass", *body.Bypass)
	_ = answer(w, http.StatusOK).Encode(body)
}

func decoder(w http.ResponseWriter, r *http.Request) *json.Decoder {
	d := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody))
	d.DisallowUnknownFields()
	return d
}

func answer(w http.ResponseWriter, status int) *json.Encoder {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w)
}

func refuse(w http.ResponseWriter, status int, why string) {
	_ = answer(w, status).Encode(map[string]string{"error": why})
}
