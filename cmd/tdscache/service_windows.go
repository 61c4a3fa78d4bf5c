package main

import (
	"cmp"

	"github.com/kardianos/service"
	"golang.org/x/sys/windows/svc"
)

// runWindowsService takes the place of the library's Run, which does not accept a parameter change.
func runWindowsService(name string, program service.Interface, reload func()) error {
	handler := &windowsHandler{program: program, reload: reload}
	err := svc.Run(name, handler)
	return cmp.Or(handler.err, err)
}

type windowsHandler struct {
	program service.Interface
	reload  func()
	err     error // of Start or Stop
}

// Execute implements svc.Handler.
func (h *windowsHandler) Execute(_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (ownCode bool, exitCode uint32) {
	const failedToStart, failedToStop = 1, 2
	status <- svc.Status{State: svc.StartPending}
	if h.err = h.program.Start(nil); h.err != nil {
		return true, failedToStart
	}
	running := svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown | svc.AcceptParamChange}
	status <- running
	for {
		switch request := <-requests; request.Cmd {
		case svc.Interrogate:
			status <- running
		case svc.ParamChange:
			h.reload()
		case svc.Stop, svc.Shutdown:
			status <- svc.Status{State: svc.StopPending}
			if h.err = h.program.Stop(nil); h.err != nil {
				return true, failedToStop
			}
			return false, 0
		}
	}
}
