// Package seeded makes the property checks of a test that imports it repeatable. To explore other
// cases, pass -rapid.seed=N, or 0 for a random seed.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // defines the flags
)

func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
