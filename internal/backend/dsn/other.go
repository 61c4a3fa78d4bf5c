package dsn

import (
	"errors"
	"fmt"
	"strings"
)

// OtherLogin reads a second connection string for the same server. An empty one stands for b itself.
func (b Backend) OtherLogin(text string) (Backend, error) {
	if text == "" {
		return b, nil
	}
	other, err := Parse(text)
	if err != nil {
		return other, errors.Unwrap(err)
	}
	if !strings.EqualFold(other.String(), b.String()) {
		return other, fmt.Errorf("it must name the server as the backend's connection string does, which is %s", b)
	}
	return other, nil
}
