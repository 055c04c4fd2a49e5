package main

import (
	"fmt"
	"regexp"
	"time"

	"github.com/hookmedic/hookmedic/internal/stage"
	"github.com/hookmedic/hookmedic/watchers/all"
	asana "github.com/hookmedic/hookmedic/watchers/asana/fake"
	gitlab "github.com/hookmedic/hookmedic/watchers/gitlab/fake"
	patreon "github.com/hookmedic/hookmedic/watchers/patreon/fake"
)

// account is a fake that can hold a great many things. Its rate limit is lifted, so that the
// figures are ours; the requests are counted instead.
type account struct {
	stage.Stage
	provider string
	meter    *stage.Meter
	// fill adds things, of which the receiver is not told.
	fill     func(count int)
	received func() int
}

func asanaAccount() account {
	s := asana.StartStage(time.Now)
	return account{s, "asana", s.Workspace.Meter, s.Workspace.Flood, func() int { return len(s.Receipts()) }}
}

func patreonAccount() account {
	s := patreon.StartStage(time.Now)
	return account{s, "patreon", s.Campaign.Meter, func(count int) { s.Campaign.Enrol(count, time.Now()) }, func() int { return len(s.Receipts()) }}
}

func gitlabAccount(logged bool) func() account {
	return func() account {
		s := gitlab.StartStage(gitlab.Options{})
		fill := func(count int) { s.Project.GeneratePushes(count, map[bool]int{true: s.HookID()}[logged]) }
		return account{s, "gitlab", s.Instance.Meter, fill, func() int { return len(s.Receipts()) }}
	}
}

// outage is one run: a check, what goes wrong, a great many events, and the command that is timed.
type outage struct {
	name    string
	start   func() account
	count   int
	command []string
	// fault is nil where the hook stays as it is.
	fault func(stage.Stage)
	// unwatched leaves out the checks, and with them the journal or snapshot.
	unwatched bool
}

func outages(binary string, usual int, wanted *regexp.Regexp) error {
	check, repair, daemon, backfill := []string{"check"}, []string{"repair"}, []string{"run"}, []string{"backfill", "--since", "1h", "--send-all"}
	remove, giveUp := stage.Stage.Remove, func(s stage.Stage) { s.GiveUp() }
	const row = "%-40s %9v %8v %9v %7v %9v %9v\n"
	fmt.Printf("\n"+row, "case", "events", "seconds", "events/s", "CPU s", "peak MiB", "requests")
	for _, c := range []outage{
		{name: "asana journal, check", start: asanaAccount, count: usual, command: check},
		{name: "asana repair", start: asanaAccount, count: usual, command: repair, fault: remove},
		{name: "asana repair, small", start: asanaAccount, count: 100, command: repair, fault: remove},
		{name: "asana repair, ten times", start: asanaAccount, count: usual * 10, command: repair, fault: remove},
		{name: "asana run", start: asanaAccount, count: usual, command: daemon, fault: remove},
		{name: "asana backfill, no journal", start: asanaAccount, count: usual, command: backfill, fault: remove, unwatched: true},
		{name: "patreon snapshot, check", start: patreonAccount, count: usual, command: check, unwatched: true},
		{name: "patreon repair", start: patreonAccount, count: usual, command: repair, fault: remove},
		{name: "patreon repair, small", start: patreonAccount, count: 100, command: repair, fault: remove},
		{name: "patreon repair, ten times", start: patreonAccount, count: usual * 10, command: repair, fault: remove},
		{name: "patreon run", start: patreonAccount, count: usual, command: daemon, fault: remove},
		{name: "patreon backfill, no snapshot", start: patreonAccount, count: usual, command: backfill, unwatched: true},
		{name: "gitlab replay, repair", start: gitlabAccount(true), count: usual / 10, command: repair},
		{name: "gitlab replay, ten times", start: gitlabAccount(true), count: usual, command: repair},
		{name: "gitlab rebuild, repair", start: gitlabAccount(false), count: usual / 10, command: repair, fault: giveUp},
		{name: "gitlab rebuild, ten times", start: gitlabAccount(false), count: usual, command: repair, fault: giveUp},
		{name: "gitlab rebuild, run", start: gitlabAccount(false), count: usual / 10, command: daemon, fault: giveUp},
	} {
		if !wanted.MatchString(c.name) {
			continue
		}
		m, requests, err := c.measure(binary)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Printf(row, c.name, c.count, fmt.Sprintf("%.2f", m.took.Seconds()), int(float64(c.count)/m.took.Seconds()),
			fmt.Sprintf("%.2f", m.cpu.Seconds()), m.peakKiB>>10, requests)
	}
	return nil
}

func (c outage) measure(binary string) (m measurement, requests int, err error) {
	a := c.start()
	defer a.Close()
	p, err := install(binary, fmt.Sprintf("provider: %s, api_url: %q, %s", a.provider, a.API(), a.Source()))
	if err != nil {
		return m, 0, err
	}
	defer p.remove()
	look := func() {
		if !c.unwatched && err == nil {
			err = p.run("check")
		}
	}
	if look(); c.fault != nil {
		c.fault(a.Stage)
		look()
	}
	if err != nil {
		return m, 0, err
	}
	// The pauses keep the events clear of the checks around them.
	time.Sleep(time.Second)
	a.fill(c.count)
	time.Sleep(time.Second)
	var finished func() bool
	if c.command[0] == "run" {
		finished = func() bool { return a.received() >= c.count }
	}
	started, before := time.Now(), a.meter.Requests()
	m.usage, err = p.measure(finished, c.command...)
	if m.took, requests = time.Since(started), a.meter.Requests()-before; err != nil || c.command[0] == "check" {
		return m, requests, err
	}
	distinct, arrivals := map[string]bool{}, a.Arrivals()
	for _, arrival := range arrivals {
		distinct[arrival.ID] = true
	}
	return m, requests, verify(c.count, len(arrivals), len(distinct), a.Forged())
}

func verify(events, verified, distinct, forged int) error {
	if verified != events || distinct != events || forged > 0 {
		return fmt.Errorf("wanted %d events once each; the receiver verified %d, %d of them distinct, and refused %d", events, verified, distinct, forged)
	}
	return nil
}

// checks counts all that a check command asks of a provider about one healthy hook. The daemon
// asks no more, as it keeps its tokens and its identity.
func checks(binary string) error {
	const row = "%-24s %9v %13v\n"
	fmt.Printf("\n"+row, "healthy check", "requests", "milliseconds")
	for _, known := range all.Providers {
		s := known.Start(time.Now)
		defer s.Close()
		proxy := stage.StartProxy(s.API())
		defer proxy.Close()
		p, err := install(binary, fmt.Sprintf("provider: %s, api_url: %q, %s", known.Name, proxy.URL, s.Source()))
		if err != nil {
			return err
		}
		defer p.remove()
		if err := p.run("check"); err != nil {
			return err
		}
		s.Act()
		started, before := time.Now(), proxy.Requests()
		if err := p.run("check"); err != nil {
			return err
		}
		fmt.Printf(row, known.Name, proxy.Requests()-before, time.Since(started).Milliseconds())
	}
	return nil
}

// group times the second check of a GitLab group whose projects each have the hook.
func group(binary string, projects int) error {
	s := gitlab.StartStage(gitlab.Options{})
	defer s.Close()
	for i := range projects - 1 {
		project := s.Instance.AddProject(fmt.Sprintf("acme/team-%d/app-%d", i%20, i))
		s.Instance.AddHook(gitlab.Hook{Owner: project.Path, URL: s.URL, Events: []string{"push", "issues"}, Token: gitlab.Secret, SigningToken: gitlab.SigningToken})
	}
	source := regexp.MustCompile(`^project: \S+`).ReplaceAllString(s.Source(), `projects: "acme/**",`)
	p, err := install(binary, fmt.Sprintf("provider: gitlab, api_url: %q, %s", s.API(), source))
	if err != nil {
		return err
	}
	defer p.remove()
	if err := p.run("check"); err != nil {
		return err
	}
	started, before := time.Now(), s.Instance.Meter.Requests()
	used, err := p.measure(nil, "check")
	fmt.Printf("gitlab group of %d projects: %d requests, %.2f s, %d MiB\n", projects, s.Instance.Meter.Requests()-before, time.Since(started).Seconds(), used.peakKiB>>10)
	return err
}
