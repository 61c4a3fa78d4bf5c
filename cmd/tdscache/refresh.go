package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tdscache/tdscache/internal/backend/dsn"
	"github.com/tdscache/tdscache/proxy"
)

// refreshLoginFlags are shared with check.
type refreshLoginFlags struct {
	Refresh          bool   `help:"Run the queries that have hit again when their tables change, so that their next readers do not wait."`
	RefreshLogin     string `placeholder:"DSN" help:"The connection string that they run under, which needs SELECT. Default: --backend."`
	RefreshLoginFile string `placeholder:"FILE" help:"A file that holds --refresh-login."`
}

type refreshFlags struct {
	Login              refreshLoginFlags `embed:""`
	RefreshConcurrency uint16            `default:"${refresh_concurrency}" help:"How many refreshes run at once."`
	RefreshShare       timeShare         `default:"${refresh_share}" help:"The most of the time, over ten minutes, that each of those places is in use."`
	RefreshTimeout     duration          `default:"${refresh_timeout}" help:"A longer refresh is cancelled."`
	RefreshWithin      duration          `default:"${refresh_within}" help:"An entry is refreshed, and its tables are polled, for this long after its last hit."`
}

// Validate is kong's hook. proxy.Refresh would take a zero for the default.
func (f refreshFlags) Validate() error {
	if f.RefreshConcurrency == 0 || f.RefreshTimeout == 0 || f.RefreshWithin == 0 {
		return errors.New("--refresh-concurrency, --refresh-timeout and --refresh-within must be above zero")
	}
	return nil
}

func (f refreshFlags) config() proxy.Refresh {
	return proxy.Refresh{
		On: f.Login.Refresh, Login: f.Login.RefreshLogin, Concurrency: int(f.RefreshConcurrency), Share: float64(f.RefreshShare),
		Timeout: time.Duration(f.RefreshTimeout), Within: time.Duration(f.RefreshWithin),
	}
}

// toCheck is nil if neither flag was given.
func (f refreshLoginFlags) toCheck(backend dsn.Backend) (*dsn.Backend, error) {
	if !f.Refresh && f.RefreshLogin == "" {
		return nil, nil
	}
	login, err := backend.OtherLogin(f.RefreshLogin)
	if err != nil {
		return nil, fmt.Errorf("--refresh-login: %w", err)
	}
	return &login, nil
}

type timeShare float64

func (s timeShare) String() string { return fmt.Sprint(float64(s)*100, "%") }

func (s *timeShare) UnmarshalText(text []byte) error {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		share /= 100
	}
	if *s = timeShare(share); err == nil && share > 0 && share <= 1 {
		return nil
	}
	return fmt.Errorf("%q is not a share of the time, such as 25%% or 0.25", text)
}
