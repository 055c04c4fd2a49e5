package stage

// Tally sets what happened at the provider beside what the receiver verified.
type Tally struct {
	Events    int `json:"events"`
	Live      int `json:"live"`
	Recovered int `json:"recovered"`
	Missing   int `json:"missing"`
	// Surplus counts repeats, and arrivals of things that never happened.
	Surplus int `json:"surplus"`
	Forged  int `json:"bad_signatures"`
	// Match is set if the receiver has each event exactly once.
	Match bool `json:"match"`
}

// Compare tallies the arrivals against the ids that Act has returned.
func Compare(acts []string, arrivals []Arrival, forged int) Tally {
	tally := Tally{Events: len(acts), Forged: forged}
	awaited := map[string]bool{}
	for _, id := range acts {
		awaited[id] = true
	}
	for _, arrival := range arrivals {
		switch {
		case !awaited[arrival.ID]:
			tally.Surplus++
		case arrival.Recovered:
			tally.Recovered++
		default:
			tally.Live++
		}
		delete(awaited, arrival.ID)
	}
	tally.Missing = len(awaited)
	tally.Match = tally.Missing+tally.Surplus+tally.Forged == 0
	return tally
}
