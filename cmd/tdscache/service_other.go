//go:build !windows

package main

import (
	"errors"

	"github.com/kardianos/service"
)

func runWindowsService(string, service.Interface, func()) error { return errors.ErrUnsupported }
