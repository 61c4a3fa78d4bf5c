package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tdscache/tdscache/eligibility"
	"github.com/tdscache/tdscache/internal/planner/request"
)

type byteSize int64

func (s byteSize) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(s)), " ", "") }

func (s *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library drops commas, which would read 1,5GiB as 15 GiB.
	if *s = byteSize(n); err != nil || *s < 0 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size such as 512MiB or 1.5GB", text)
	}
	return nil
}

// duration is never negative, and can be given in whole days.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := request.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

// stalenessCap is proxy.Caching.StalenessCap, which has zero for no limit and a negative number for a limit of zero.
type stalenessCap time.Duration

func (c *stalenessCap) UnmarshalText(text []byte) error {
	limit, err := request.ParseDuration(string(text))
	switch {
	case strings.EqualFold(strings.TrimSpace(string(text)), "unlimited"):
		*c = 0
	case err != nil:
		return fmt.Errorf("%w, or unlimited", err)
	default:
		*c = stalenessCap(cmp.Or(limit, -1))
	}
	return nil
}

type ruleSet eligibility.RuleSet

func (r *ruleSet) UnmarshalText(text []byte) error {
	set, ok := map[string]eligibility.RuleSet{"fabric": eligibility.Fabric, "extended": eligibility.Extended}[strings.ToLower(string(text))]
	if *r = ruleSet(set); !ok {
		return fmt.Errorf("%q is not a rule set; use fabric or extended", text)
	}
	return nil
}

// verifyRate is proxy.Caching.Verify, which has zero for auto and a negative number for none.
type verifyRate float64

func (r *verifyRate) UnmarshalText(text []byte) error {
	typed := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	number, isPercent := strings.CutSuffix(typed, "%")
	rate, err := strconv.ParseFloat(number, 64)
	if isPercent {
		rate /= 100
	}
	switch {
	case typed == "auto":
		*r = 0
	case typed == "off" || err == nil && rate == 0:
		*r = -1
	case err == nil && rate > 0 && rate <= 1:
		*r = verifyRate(rate)
	default:
		return fmt.Errorf("%q is not a share of the hits; use auto, off, or one such as 0.01 or 1%%", text)
	}
	return nil
}
