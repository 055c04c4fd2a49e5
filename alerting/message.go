package alerting

import (
	"context"
	"fmt"
	"strings"

	"github.com/hookmedic/hookmedic/internal/text"
)

// Channel is a place that alerts go to.
type Channel interface {
	// Send returns a reference to the message, if later ones can be threaded under it. Its
	// errors hold no credential.
	Send(ctx context.Context, message Message) (thread string, err error)
}

// Stage is which of an incident's messages this is.
type Stage string

// The stages, in their order. There may be any number of updates.
const (
	Opened   Stage = "opened"
	Updated  Stage = "updated"
	Resolved Stage = "resolved"
)

// Message is one piece of news about an incident.
type Message struct {
	Incident
	Stage Stage
	// Thread is what Send returned for the incident's first message.
	Thread string
}

// shownProblems keeps an alert about a whole fleet readable, and within the channels' limits.
const shownProblems = 10

// Severity is that of the worst problem.
func (i Incident) Severity() Severity { return i.Problems[0].Severity }

// Headline is the message in one line.
func (m Message) Headline() string {
	headline := m.Problems[0].Title
	if others := len(m.Problems) - 1; others > 0 {
		headline += fmt.Sprintf(" (and %s)", text.Count(others, "related problem"))
	}
	switch m.Stage {
	case Updated:
		return "Update: " + headline
	case Resolved:
		return "Resolved: " + headline
	default:
		return headline
	}
}

// Paragraphs is the rest of the message as plain text, one paragraph for each problem.
func (m Message) Paragraphs() []string {
	var paragraphs []string
	for _, p := range m.Problems[:min(len(m.Problems), shownProblems)] {
		lines := []string{fmt.Sprintf("%s, since %s.", p.Title, text.Time(p.Since.Time))}
		if p.Outcome != "" {
			lines = append(lines, p.Outcome)
		} else {
			lines = append(lines, p.Detail)
		}
		if p.Next != "" && (p.Outcome == "" || m.Stage == Opened) {
			lines = append(lines, "Next: "+p.Next)
		}
		paragraphs = append(paragraphs, strings.Join(lines, "\n"))
	}
	if hidden := len(m.Problems) - shownProblems; hidden > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("And %d more; see hookmedic status and hookmedic gaps.", hidden))
	}
	return paragraphs
}
