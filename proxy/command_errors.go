package proxy

import (
	"errors"

	"github.com/tdscache/tdscache/internal/sql/commands"
	"github.com/tdscache/tdscache/internal/sql/engine"
	"github.com/tdscache/tdscache/internal/wire/login"
	"github.com/tdscache/tdscache/tds"
)

func atLine(err error, line int) error {
	if err == nil || endsJob(err) {
		return err
	}
	message := messageOf(err)
	message.Line = max(message.Line, uint32(line))
	return message
}

func messageOf(err error) tds.Message {
	if message, ok := errors.AsType[tds.Message](err); ok {
		return message
	}
	message := serverError(login.ErrorNumber, 16, "tdscache: "+err.Error())
	if failure, ok := errors.AsType[*engine.Error](err); ok {
		message = serverError(int32(failure.Number), uint8(failure.Class), failure.Message)
		message.Line = uint32(max(failure.Line, 1))
	} else if refusal, ok := errors.AsType[*commands.Error](err); ok {
		message.Line = uint32(refusal.Line)
	}
	return message
}

func serverError(number int32, class uint8, text string) tds.Message {
	return tds.Message{IsError: true, Number: number, State: 1, Class: class, Text: text, Server: "tdscache", Line: 1}
}
