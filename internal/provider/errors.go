package provider

import (
	"errors"
	"fmt"
	"time"
)

// Class says what a caller should do about an error.
type Class int

// The classes of error. An error that has none is transient.
const (
	// Transient errors may pass. A write that failed this way may have been applied.
	Transient Class = iota
	// Throttled requests were not applied, and may be repeated after a wait.
	Throttled
	// Unauthorised requests need other credentials.
	Unauthorised
	// Permanent errors need someone to change something.
	Permanent
	// Rejected repairs reached the receiver, which refused the test, handshake or backlog. They
	// are repeated with a backoff.
	Rejected
)

// Error is a remote party's failure. Its text holds no credential and no payload.
type Error struct {
	Class   Class
	Message string
	// RetryAfter is the wait that the remote party asked for, if any.
	RetryAfter time.Duration
	Refusal    Refusal
}

// Refusal is the API's own word on a request, as opposed to a page from a proxy in front of it.
type Refusal struct {
	Status int
	// Reason is the part of the error body that the provider's own code branches on.
	Reason string
}

// Refused returns the refusal that err ended with. Its status is zero for any other outcome.
func Refused(err error) Refusal {
	if classed, ok := errors.AsType[*Error](err); ok {
		return classed.Refusal
	}
	return Refusal{}
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error of the given class.
func Errorf(class Class, format string, args ...any) *Error {
	return &Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// Classify returns the class of err and the wait that came with it.
func Classify(err error) (Class, time.Duration) {
	if classed, ok := errors.AsType[*Error](err); ok {
		return classed.Class, classed.RetryAfter
	}
	return Transient, 0
}
