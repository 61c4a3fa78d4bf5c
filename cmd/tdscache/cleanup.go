package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tdscache/tdscache/internal/storage/disk"
)

type cleanupCommand struct {
	DataDir string   `placeholder:"DIR" help:"The proxy's data folder. Default: tdscache in the user's configuration folder."`
	Retain  duration `default:"${idle_expiry}" help:"Keep the results that were used within this time. 0 keeps none."`
}

func (c *cleanupCommand) Run(in *invocation) error {
	flags := proxyFlags{DataDir: c.DataDir}
	if err := flags.defaultDataDir(""); err != nil {
		return err
	}
	report, err := disk.Cleanup(flags.DataDir, time.Duration(c.Retain), time.Now())
	if err != nil {
		return fmt.Errorf("clean up the data folder: %w", err)
	}
	describe := func(t disk.Tally) string { return fmt.Sprintf("%d (%s)", t.Files, humanize.IBytes(uint64(t.Bytes))) }
	fmt.Fprintf(in.stdout, "Removed: unfinished %s, damaged %s, unused %s. Kept: %s.\n",
		describe(report.Unfinished), describe(report.Damaged), describe(report.Idle), describe(report.Kept))
	if report.InUse {
		fmt.Fprintln(in.stdout, "A proxy is running on this folder. It keeps its results in memory, and its files of the last minute.")
	}
	return nil
}
