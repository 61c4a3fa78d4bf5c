//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// cpuTime is what a process and its children have used, also those that have ended.
// PostgreSQL has a child for each connection. It is zero if there is no such process.
func cpuTime(process int) time.Duration {
	const (
		tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go runs on.
		// These are the positions after the process's name, which may itself hold spaces.
		parent, firstTime, lastTime = 1, 11, 14
	)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is valid.
	var total time.Duration
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // It has ended meanwhile.
		}
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if path != fmt.Sprintf("/proc/%d/stat", process) && fields[parent] != strconv.Itoa(process) {
			continue
		}
		for _, field := range fields[firstTime : lastTime+1] {
			ticks, _ := strconv.Atoi(field) // The kernel writes numbers there.
			total += time.Duration(ticks) * tick
		}
	}
	return total
}
