package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/kardianos/service"
)

// eventHandler writes each record as one event of the Event Log's matching type.
type eventHandler struct{ info, warning, failure slog.Handler }

func newEventHandler(events service.Logger, level slog.Leveler) slog.Handler {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: withoutTime}
	return eventHandler{
		info:    slog.NewTextHandler(eventWriter(events.Info), options),
		warning: slog.NewTextHandler(eventWriter(events.Warning), options),
		failure: slog.NewTextHandler(eventWriter(events.Error), options),
	}
}

// withoutTime leaves the time to the Event Log.
func withoutTime(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}

func (h eventHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.info.Enabled(ctx, level)
}

func (h eventHandler) Handle(ctx context.Context, record slog.Record) error {
	switch {
	case record.Level >= slog.LevelError:
		return h.failure.Handle(ctx, record)
	case record.Level >= slog.LevelWarn:
		return h.warning.Handle(ctx, record)
	}
	return h.info.Handle(ctx, record)
}

func (h eventHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return eventHandler{h.info.WithAttrs(attrs), h.warning.WithAttrs(attrs), h.failure.WithAttrs(attrs)}
}

func (h eventHandler) WithGroup(name string) slog.Handler {
	return eventHandler{h.info.WithGroup(name), h.warning.WithGroup(name), h.failure.WithGroup(name)}
}

// eventWriter relies on slog's text handler making one Write for each record.
type eventWriter func(...any) error

func (w eventWriter) Write(line []byte) (int, error) {
	return len(line), w(strings.TrimSuffix(string(line), "\n"))
}
