package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hookmedic/hookmedic/watchers/shopify/fake"
)

const timeLimit = 40 * time.Minute

type mode int

const (
	byCommand mode = iota
	toFile
	byDaemon
	// fromBacklog times only the sending, of a queue that filled while the receiver was down.
	fromBacklog
)

type scenario struct {
	name          string
	mode          mode
	orders, lines int
	// fulfilled and refunded are percentages.
	fulfilled, refunded                   int
	split, scatter, allTopics, refuseBulk bool
	latency                               time.Duration
}

type measurement struct {
	events int
	// took runs from the first request for the bulk file until the process has recorded the last
	// receipt and exited. The fake's own time to write the file is left out.
	took, cpu time.Duration
	// inspect is the slowest of status, gaps and deliveries on the database that the run left.
	inspect time.Duration
	peakKiB int
	points  map[string]int
}

// stock fills the shop with a day's orders, and returns how many events they make.
func (s scenario) stock(shop *fake.Shop) (events int) {
	start := time.Now().Add(-26 * time.Hour)
	for i := range s.orders {
		changes := []fake.Change{fake.Pay}
		if i%100 < s.fulfilled {
			if s.split {
				changes = append(changes, fake.FulfilLines(1))
			}
			changes = append(changes, fake.Fulfil)
		}
		if i%100 < s.refunded {
			changes = append(changes, fake.RefundLines(1))
		}
		shop.Place(fake.Order{Lines: s.lines, CreatedAt: start.Add(20 * time.Hour / time.Duration(s.orders) * time.Duration(i))}, changes...)
		if events++; s.allTopics {
			events += 2 + min(max(s.fulfilled-i%100, 0), 1)
		}
	}
	return events
}

func (s scenario) measure(binary string) (measurement, error) {
	dir, err := os.MkdirTemp("", "hookmedic-bench-")
	if err != nil {
		return measurement{}, err
	}
	defer os.RemoveAll(dir)
	// The bucket refills at once, so that the figures are ours and not the rate limit's.
	shop := fake.Start(fake.Options{Scatter: s.scatter, NodesOnly: s.refuseBulk, RestoreRate: 1e7})
	defer shop.Close()
	receiver := fake.StartReceiver(false)
	defer receiver.Close()
	if s.latency > 0 {
		receiver.Answer(func(*http.Request) int {
			time.Sleep(s.latency)
			return 0
		})
	}
	m := measurement{events: s.stock(shop)}
	topics := []string{"orders/create"}
	if s.allTopics {
		topics = append(topics, "orders/updated", "orders/paid", "orders/fulfilled", "orders/cancelled")
	}
	for _, topic := range topics {
		shop.Subscribe(fake.Subscription{Topic: strings.ToUpper(strings.Replace(topic, "/", "_", 1)), URI: receiver.URL})
	}
	config := filepath.Join(dir, "hookmedic.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, `
database: %s
sources:
  - {name: bench, provider: shopify, shop: %s, api_url: "%s", token: %s, secret: %s, hooks: [{url: "%s", events: [%s], duplicates: ok}]}
`, database(), fake.Domain, shop.URL, fake.Token, fake.Secret, receiver.URL, strings.Join(topics, ", ")), 0o600); err != nil {
		return m, err
	}

	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	run := func(args ...string) error {
		if output, err := exec.CommandContext(ctx, binary, append(args, "--config", config)...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", args[0], err, output)
		}
		return nil
	}
	args := []string{"backfill", "--since", "2d"}
	finished := func() bool { return false }
	switch s.mode {
	case toFile:
		args = append(args, "--out", filepath.Join(dir, "events.jsonl"))
	case byDaemon:
		if err := run("check"); err != nil {
			return m, err
		}
		shop.Unsubscribe("ORDERS_CREATE")
		args, finished = []string{"run"}, func() bool { return len(receiver.Receipts()) >= m.events }
	case fromBacklog:
		receiver.Fail(http.StatusServiceUnavailable)
		_ = run(append(args, "--wait", "0")...) // It exits 2; verify shows whether it queued everything.
		receiver.Fail(0)
		args = []string{"repair"}
	case byCommand:
	}
	started := time.Now()
	if err := m.watch(exec.CommandContext(ctx, binary, append(args, "--config", config)...), finished); err != nil {
		return m, err
	}
	m.took, m.points = min(time.Since(started), time.Since(shop.Stats().FirstDownload)), shop.Stats().Points
	for _, command := range []string{"status", "gaps", "deliveries"} {
		started := time.Now()
		if err := run(command); err != nil {
			return m, err
		}
		m.inspect = max(m.inspect, time.Since(started))
	}
	if s.mode == toFile {
		return m, nil
	}
	return m, verify(receiver, m.events)
}

// database is a new schema on the server that HOOKMEDIC_TEST_POSTGRES names, or else SQLite.
func database() string {
	server := os.Getenv("HOOKMEDIC_TEST_POSTGRES")
	if server == "" {
		return "hookmedic.db"
	}
	schema := fmt.Sprintf("bench_%d", time.Now().UnixNano())
	// If this fails, so does the run, with the server's own words.
	_ = exec.CommandContext(context.Background(), "psql", "-qc", "CREATE SCHEMA "+schema, server).Run()
	return strconv.Quote(server + "&search_path=" + schema)
}

func verify(receiver *fake.Receiver, events int) error {
	type event struct {
		topic string
		order uint64
	}
	distinct := map[event]bool{}
	for _, receipt := range receiver.Receipts() {
		distinct[event{receipt.Topic, receipt.OrderID}] = true
	}
	if len(distinct) != events || len(receiver.Receipts()) != events || receiver.Forged() > 0 {
		return fmt.Errorf("wanted %d events once each; the receiver verified %d, %d of them distinct, and refused %d",
			events, len(receiver.Receipts()), len(distinct), receiver.Forged())
	}
	return nil
}

// watch runs the process until it exits, or stops it once finished says so. The peak comes from
// Linux's /proc, because the one in rusage starts at this process's own.
func (m *measurement) watch(process *exec.Cmd, finished func() bool) error {
	var output bytes.Buffer
	process.Stdout, process.Stderr = &output, &output
	if err := process.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- process.Wait() }()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for stopping := false; ; {
		select {
		case err := <-exited:
			if err != nil {
				return fmt.Errorf("%w: %s", err, &output)
			}
			m.cpu = process.ProcessState.UserTime() + process.ProcessState.SystemTime()
			return nil
		case <-tick.C:
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid))
		var peak int
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		_, _ = fmt.Sscan(line, &peak)
		m.peakKiB = cmp.Or(peak, m.peakKiB)
		if !stopping && finished() {
			stopping = true
			_ = process.Process.Signal(syscall.SIGTERM)
		}
	}
}
