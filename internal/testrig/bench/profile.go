//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// profiled runs a measurement. Under -profile, each running proxy of this checkout leaves a CPU profile of it.
func (l *lab) profiled(measure func() error) error {
	var profilers []string
	for _, p := range l.processes {
		if p.profiler == "" {
			continue
		}
		_, err := post(p.profiler, "/start")
		if err != nil {
			return err
		}
		profilers = append(profilers, p.profiler)
	}
	err := measure()
	for _, profiler := range profilers {
		err = errors.Join(err, l.saveProfile(profiler))
	}
	return err
}

// saveProfile names the file after the section, and numbers the further ones of the same section.
func (l *lab) saveProfile(profiler string) error {
	profile, err := post(profiler, "/stop")
	if err != nil {
		return err
	}
	name := strings.ReplaceAll(l.section, "/", "-")
	l.profiles++
	if l.profiles > 1 {
		name += fmt.Sprint("-", l.profiles)
	}
	return errors.Join(os.MkdirAll(*profileDir, 0o755), os.WriteFile(filepath.Join(*profileDir, name+".pprof"), profile, 0o644))
}

func post(address, path string) ([]byte, error) {
	response, err := http.Post("http://"+address+path, "", nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the profiler answered %s with %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}
