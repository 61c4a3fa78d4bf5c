//go:build linux

// Package cputime measures the processor time of a server on this machine.
package cputime

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Of is what a process and its children have used, also those that have ended.
// PostgreSQL has a child for each connection. It is zero if there is no such process.
func Of(process int) time.Duration {
	if process == 0 {
		return 0
	}
	for {
		before := readStat(process)
		total := ownTime(process) + before.endedChildren
		paths, _ := filepath.Glob("/proc/[0-9]*") // The pattern is valid.
		for _, path := range paths {
			other, _ := strconv.Atoi(filepath.Base(path)) // The kernel writes a number there.
			stat := readStat(other)
			if stat.parent == process {
				total += ownTime(other) + stat.endedChildren
			}
		}
		// A child that was reaped during the scan may have been counted in neither place.
		if readStat(process) == before {
			return total
		}
	}
}

// ownTime reads a process's CPU clock, which counts nanoseconds where /proc counts hundredths of a second.
func ownTime(process int) time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	// This is the id that clock_getcpuclockid(3) gives. A process that has ended reads as zero.
	_ = unix.ClockGettime(int32(^process<<3|schedulerClock), &used)
	return time.Duration(used.Nano())
}

type processStat struct {
	parent        int
	endedChildren time.Duration
}

// readStat gives zeros for a process that has ended.
func readStat(process int) processStat {
	const (
		tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go runs on.
		// These are positions after the process's name, which may itself hold spaces.
		parent, childrenUser, childrenSystem = 1, 13, 14
	)
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= childrenSystem {
		return processStat{}
	}
	number := func(position int) int {
		n, _ := strconv.Atoi(fields[position]) // The kernel writes a number there.
		return n
	}
	return processStat{number(parent), time.Duration(number(childrenUser)+number(childrenSystem)) * tick}
}
