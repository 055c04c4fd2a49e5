package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/provider"
	"github.com/hookmedic/hookmedic/internal/secret"
	"github.com/hookmedic/hookmedic/internal/text"
)

const (
	defaultConcurrency = 32
	maxConcurrency     = 256
)

// Names appear in the commands that alerts suggest, so they need no quoting in a shell.
var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]{0,63}$`)

// Source is one account at a provider.
type Source struct {
	Name  string
	Type  provider.Type
	API   provider.Source
	Hooks []*Hook
}

// Hook is a declared hook.
type Hook struct {
	provider.Declaration
	Config provider.HookConfig
	// Name may be empty.
	Name     string
	URL      string
	Schedule Schedule
	// Managed is false for a hook that is declared elsewhere, and so never listed or repaired.
	Managed bool
	// DuplicatesOK says that the receiver is idempotent.
	DuplicatesOK bool
	// Probe is nil if the receiver is not probed.
	Probe *Probe
	// Rate caps deliveries a second; zero means no cap.
	Rate        float64
	Concurrency int
}

// Unreachable words a failed request to the receiver. Such errors name the host, which may have
// come from a secret.
func (h *Hook) Unreachable(err error) string {
	message := secret.WithoutURL(err).Error()
	if address, err := url.Parse(h.Address); err == nil && !strings.Contains(h.URL, address.Hostname()) {
		message = secret.Redact(message, address.Hostname())
	}
	return text.Cut(text.Line(message), 200)
}

// Probe is the request that shows whether a receiver is up.
type Probe struct {
	URL    string `key:"url"`
	Method string `key:"method"`
	// Expect lists the statuses that mean "up". By default all do but 502, 503 and 504.
	Expect []int `key:"expect"`
}

// Schedule says when to check.
type Schedule struct {
	cron.Schedule
	Spec string
}

func parseSchedule(parent node, spec string, inherited Schedule) (Schedule, error) {
	if spec == "" {
		return inherited, nil
	}
	const example = `write it like "@every 1m" or "*/5 * * * *"`
	at := parent.child("schedule")
	// The cron library panics on a zone with nothing after it.
	if strings.Contains(spec, "TZ=") && !strings.Contains(spec, " ") {
		return Schedule{}, at.errorf("schedule names a zone but no times; %s", example)
	}
	parsed, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor).Parse(spec)
	if err != nil {
		return Schedule{}, at.errorf("schedule: %v; %s", err, example)
	}
	if parsed.Next(time.Now()).IsZero() {
		return Schedule{}, at.errorf("schedule %q never comes due", spec)
	}
	return Schedule{parsed, spec}, nil
}

// locate gives a provider's complaint the line of its key.
func locate(parent node, err error) error {
	if keyed, ok := errors.AsType[*provider.KeyError](err); ok {
		parent = parent.child(keyed.Key)
	}
	return parent.errorf("%v", err)
}

func checkName(parent node, name string) error {
	if !validName.MatchString(name) {
		return parent.child("name").errorf(`name must be 1 to 64 letters, digits, ".", "_" or "-", and start with a letter or digit`)
	}
	return nil
}

func (d *decoder) sources(nodes []node, providers []provider.Type, schedule Schedule, setup provider.Setup) ([]*Source, error) {
	var sources []*Source
	named := map[string]bool{}
	for _, n := range nodes {
		source, err := d.source(n, providers, schedule, setup)
		if err != nil {
			return nil, err
		}
		if named[source.Name] {
			return nil, n.child("name").errorf("two sources are named %q", source.Name)
		}
		named[source.Name] = true
		sources = append(sources, source)
	}
	return sources, nil
}

func (d *decoder) providerOf(n node, providers []provider.Type) (provider.Type, error) {
	var names []string
	for _, known := range providers {
		names = append(names, known.Name)
	}
	given := n.child("provider")
	if given.shape == nothing {
		for _, child := range n.children {
			if hint := text.Suggest(child.key, []string{"provider"}); hint != "" && child.key != given.key {
				return provider.Type{}, child.errorf("unknown key %q%s", child.key, hint)
			}
		}
		return provider.Type{}, n.errorf("this source needs a provider: one of %s", strings.Join(names, ", "))
	}
	name, err := d.expand(given)
	if err != nil {
		return provider.Type{}, err
	}
	at := slices.Index(names, strings.ToLower(name))
	if at < 0 {
		return provider.Type{}, given.errorf("unknown provider %q%s", name, cmp.Or(text.Suggest(name, names), "; the providers are "+strings.Join(names, ", ")))
	}
	return providers[at], nil
}

func (d *decoder) source(n node, providers []provider.Type, schedule Schedule, setup provider.Setup) (*Source, error) {
	kind, err := d.providerOf(n, providers)
	if err != nil {
		return nil, err
	}
	var common struct {
		Name     string       `key:"name"`
		Provider string       `key:"provider"`
		APIURL   string       `key:"api_url"`
		Schedule string       `key:"schedule"`
		Secret   secret.Value `key:"secret"`
		Hooks    []node       `key:"hooks"`
	}
	own := kind.NewConfig()
	if err := d.fill(n, &common, own); err != nil {
		return nil, err
	}
	if err := checkName(n, common.Name); err != nil {
		return nil, err
	}
	setup.Host.KeepsSecrets = setup.Host.KeepsSecrets || kind.Policy.IssuesSecrets
	if common.APIURL != "" {
		if setup.APIURL, err = apiclient.ParseURL(common.APIURL); err != nil {
			return nil, n.child("api_url").errorf("api_url %v", err)
		}
		setup.APIPath = setup.APIURL.Path
		setup.APIURL.Path, setup.APIURL.RawPath, setup.APIURL.RawQuery = "", "", ""
	}
	if schedule, err = parseSchedule(n, common.Schedule, schedule); err != nil {
		return nil, err
	}
	source := &Source{Name: common.Name, Type: kind}
	if source.API, err = own.Open(setup); err != nil {
		return nil, locate(n, err)
	}
	if len(common.Hooks) == 0 {
		return nil, n.child("hooks").errorf("source %q has no hooks: declare at least one", source.Name)
	}
	declared := map[string]bool{}
	for _, hookNode := range common.Hooks {
		hook, err := d.hook(hookNode, source.API, schedule, common.Secret)
		if err != nil {
			return nil, err
		}
		if hook.Name != "" && declared[hook.Name] {
			return nil, hookNode.child("name").errorf("two hooks of %q are named %q", source.Name, hook.Name)
		}
		declared[hook.Name] = true
		for _, sub := range hook.Subscriptions {
			for _, topic := range sub.Topics() {
				identity := fmt.Sprint(topic, " ", hook.Address, sub.Options)
				if declared[identity] {
					return nil, hookNode.errorf("%s is already declared for this URL, and would be delivered twice", topic)
				}
				declared[identity] = true
			}
		}
		source.Hooks = append(source.Hooks, hook)
	}
	return source, nil
}

func (d *decoder) hook(n node, api provider.Source, schedule Schedule, sourceSecret secret.Value) (*Hook, error) {
	common := struct {
		Name        string       `key:"name"`
		URL         string       `key:"url"`
		Events      []string     `key:"events"`
		Secret      secret.Value `key:"secret"`
		Schedule    string       `key:"schedule"`
		Managed     bool         `key:"managed"`
		Duplicates  string       `key:"duplicates"`
		Probe       node         `key:"probe"`
		Rate        float64      `key:"rate"`
		Concurrency int          `key:"concurrency"`
	}{Managed: true, Duplicates: "hold", Concurrency: defaultConcurrency}
	own := api.NewHookConfig()
	if err := d.fill(n, &common, own); err != nil {
		return nil, err
	}
	hook := &Hook{
		Config: own, Name: common.Name, URL: common.URL, Managed: common.Managed, Rate: common.Rate, Concurrency: common.Concurrency,
		DuplicatesOK: strings.EqualFold(common.Duplicates, "ok"),
	}
	switch {
	case hook.URL == "":
		return nil, n.errorf("this hook needs a url")
	case !hook.DuplicatesOK && !strings.EqualFold(common.Duplicates, "hold"):
		return nil, n.child("duplicates").errorf(`duplicates must be "ok" or "hold"`)
	case hook.Concurrency > maxConcurrency:
		return nil, n.child("concurrency").errorf("concurrency can be %d at most", maxConcurrency)
	}
	if hook.Name != "" {
		if err := checkName(n, hook.Name); err != nil {
			return nil, err
		}
	}
	var err error
	if hook.Schedule, err = parseSchedule(n, common.Schedule, schedule); err != nil {
		return nil, err
	}
	if hook.Declaration, err = own.Declare(provider.Hook{URL: hook.URL, Events: common.Events, Secret: common.Secret.Or(sourceSecret)}); err != nil {
		return nil, locate(n, err)
	}
	hook.Address = cmp.Or(hook.Address, hook.URL)
	hook.Probe, err = d.probe(common.Probe, hook.Address)
	return hook, err
}

func (d *decoder) probe(n node, hookURL string) (*Probe, error) {
	probe := &Probe{Method: http.MethodHead}
	if n.shape == scalar {
		var wanted struct {
			Probe bool `key:"probe"`
		}
		if err := d.fill(node{shape: mapping, children: []node{n}}, &wanted); err != nil || !wanted.Probe {
			return nil, err
		}
	} else if err := d.fill(n, probe); err != nil {
		return nil, err
	}
	if probe.Method = strings.ToUpper(probe.Method); !slices.Contains([]string{http.MethodHead, http.MethodGet, http.MethodOptions, http.MethodPost}, probe.Method) {
		return nil, n.child("method").errorf("method must be HEAD, GET, OPTIONS or POST")
	}
	if slices.ContainsFunc(probe.Expect, func(status int) bool { return status < 200 || status > 599 }) {
		return nil, n.child("expect").errorf("expect must be HTTP statuses, such as 200")
	}
	if _, err := apiclient.ParseURL(cmp.Or(probe.URL, hookURL)); err != nil {
		if probe.URL == "" {
			return nil, nil // The provider accepted the hook's address, so it is a queue or a bus.
		}
		return nil, n.child("url").errorf("url %v", err)
	}
	probe.URL = cmp.Or(probe.URL, hookURL)
	return probe, nil
}
