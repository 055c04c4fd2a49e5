// Command bench measures the built binary against the fake shop and a verifying receiver, all on
// this machine. It reports; it does not pass or fail on speed.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"text/tabwriter"
	"time"
)

func main() {
	binary := flag.String("binary", "bin/hookmedic", "the hookmedic to measure")
	orders := flag.Int("orders", 100_000, "the size of the usual run; the others scale with it")
	only := flag.String("only", "", "run only the cases that match this regular expression")
	flag.Parse()
	log.SetFlags(0)
	wanted, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, %d cores\n\n", runtime.Version(), runtime.NumCPU())
	if err := speed(*binary, *orders, wanted); err != nil {
		log.Fatal(err)
	}
	if wanted.MatchString("points") {
		if err := points(*binary); err != nil {
			log.Fatal(err)
		}
	}
}

func speed(binary string, usual int, wanted *regexp.Regexp) error {
	const row = "%-34s %9v %9v %8v %9v %9v %9v %11v\n"
	fmt.Printf(row, "case", "orders", "events", "seconds", "events/s", "CPU s", "peak MiB", "inspect ms")
	for _, c := range []scenario{
		{name: "backfill", orders: usual},
		{name: "backfill, small", orders: 100},
		{name: "backfill, children far away", orders: usual, scatter: true},
		{name: "backfill, all five topics", orders: usual / 5, allTopics: true, fulfilled: 70, refunded: 5},
		{name: "backfill, 250-line orders", orders: usual / 100, lines: 250},
		{name: "backfill, receiver takes 200 ms", orders: usual / 20, latency: 200 * time.Millisecond},
		{name: "backfill --out", orders: usual, mode: toFile},
		{name: "daemon", orders: usual, mode: byDaemon},
		{name: "repair, a waiting backlog", orders: usual, mode: fromBacklog},
		{name: "backfill, ten times", orders: usual * 10},
	} {
		if !wanted.MatchString(c.name) {
			continue
		}
		m, err := c.measure(binary)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Printf(row, c.name, c.orders, m.events, fmt.Sprintf("%.2f", m.took.Seconds()), int(float64(m.events)/m.took.Seconds()),
			fmt.Sprintf("%.2f", m.cpu.Seconds()), m.peakKiB>>10, m.inspect.Milliseconds())
	}
	return nil
}

// points compares a backfill with the same one made to read each order by id, which the shop
// brings about by refusing the bulk query. Listing the ids is not counted against that.
func points(binary string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nrate-limit points, 5,000 orders\tbulk\tby id\ttimes fewer")
	for _, c := range []scenario{
		{name: "none fulfilled"},
		{name: "70% fulfilled, 5% refunded", fulfilled: 70, refunded: 5},
		{name: "the same, every one in two parcels", fulfilled: 70, refunded: 5, split: true},
	} {
		c.orders = 5000
		bulk, err := c.measure(binary)
		if err != nil {
			return err
		}
		c.refuseBulk = true
		byID, err := c.measure(binary)
		if err != nil {
			return err
		}
		ours, theirs := 0, byID.points["order"]+byID.points["nodes"]
		for _, spent := range bulk.points {
			ours += spent
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%.1f\n", c.name, ours, theirs, float64(theirs)/float64(ours))
	}
	return table.Flush()
}
