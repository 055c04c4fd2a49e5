package fake

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SystemOwner is the owner of system hooks.
const SystemOwner = ""

const (
	temporaryFrom = 4
	permanentFrom = 40
	// loggedBytes is the largest body that the log takes. GitLab's limit is far higher.
	loggedBytes = 64 << 10
)

// Hook is a hook's settings, with its secrets.
type Hook struct {
	// Owner is the path of a project or a group, or SystemOwner.
	Owner string
	URL   string
	// Events are flags without their suffix, such as push.
	Events                     []string
	Name, Description          string
	Token, SigningToken        string
	Filter, Strategy, Template string
	Headers, Variables         map[string]string
	SkipsTLSVerification       bool
}

type hook struct {
	Hook
	id            int
	createdAt     time.Time
	failures      int
	disabledUntil time.Time
	log           []entry
}

type entry struct {
	id                   int
	at                   time.Time
	url, trigger, status string
	header               map[string]string
	body                 []byte
}

// Live is a hook as it is now.
type Live struct {
	Hook
	ID int
	// Failures counts those in a row.
	Failures int
	Disabled bool
}

// AddHook adds a hook as a person would, and returns its id.
func (g *Instance) AddHook(settings Hook) (id int) {
	g.change(func() { id = g.addHook(settings).id })
	return id
}

func (g *Instance) addHook(settings Hook) *hook {
	h := &hook{Hook: settings, id: g.nextID(), createdAt: g.now()}
	g.hooks = append(g.hooks, h)
	return h
}

// Hooks returns all of them, oldest first.
func (g *Instance) Hooks() (all []Live) {
	g.change(func() {
		for _, h := range g.hooks {
			all = append(all, Live{Hook: h.Hook, ID: h.id, Failures: h.failures, Disabled: g.status(h) != "executable"})
		}
	})
	return all
}

func (g *Instance) withHook(id int, work func(*hook)) {
	g.change(func() { work(g.hooks[slices.IndexFunc(g.hooks, func(h *hook) bool { return h.id == id })]) })
}

// EditHook changes a hook's settings, and nothing else.
func (g *Instance) EditHook(id int, edit func(*Hook)) {
	g.withHook(id, func(h *hook) { edit(&h.Hook) })
}

// DeleteHook deletes a hook, and with it its log.
func (g *Instance) DeleteHook(id int) { g.withHook(id, g.deleteHook) }

func (g *Instance) deleteHook(gone *hook) {
	g.hooks = slices.DeleteFunc(g.hooks, func(h *hook) bool { return h == gone })
}

// Disable skips the weeks that it takes a hook to fail 40 times.
func (g *Instance) Disable(id int) {
	g.withHook(id, func(h *hook) { h.failures, h.disabledUntil = permanentFrom, g.now().Add(-time.Hour) })
}

// Resend is a person clicking Resend on the last entry that failed.
func (g *Instance) Resend(id int) {
	g.withHook(id, func(h *hook) {
		for _, e := range slices.Backward(h.log) {
			if e.status[0] != '2' && g.status(h) == "executable" {
				g.outbox = append(g.outbox, g.request(h, e.trigger, e.header["Idempotency-Key"], e.body).later)
				return
			}
		}
	})
}

// Delay keeps the deliveries that act causes in GitLab's job queue, until the result is called.
func (g *Instance) Delay(act func()) (release func()) {
	var held []func()
	g.change(func() { g.held = &held })
	act()
	g.change(func() { g.held = nil })
	return func() { g.change(func() { g.outbox = held }) }
}

func (g *Instance) status(h *hook) string {
	switch {
	case h.failures >= permanentFrom:
		return "disabled"
	case h.disabledUntil.After(g.now()):
		return "temporarily_disabled"
	default:
		return "executable"
	}
}

func (h *hook) takesBranch(ref string) bool {
	branch := strings.TrimPrefix(ref, "refs/heads/")
	pattern := h.Filter
	if h.Strategy != "regex" {
		pattern = `\A` + strings.Join(mapped(strings.Split(h.Filter, "*"), regexp.QuoteMeta), ".*?") + `\z`
	}
	matches, _ := regexp.MatchString(pattern, branch)
	return matches || h.Filter == "" || h.Strategy == "all_branches"
}

// fire sends an event to every hook that wants it. One that is disabled gets nothing, and logs nothing.
func (p *Project) fire(flag string, body object) {
	g := p.g
	body["project"] = object{"id": p.ID, "path_with_namespace": p.Path, "web_url": p.url("")}
	for _, h := range g.hooks {
		covers := h.Owner == SystemOwner || strings.HasPrefix(p.Path+"/", h.Owner+"/")
		if !covers || !slices.Contains(h.Events, flag) || g.status(h) != "executable" || flag == "push" && !h.takesBranch(body["ref"].(string)) {
			continue
		}
		queue := cmp.Or(g.held, &g.outbox)
		*queue = append(*queue, g.request(h, triggerOf(flag), g.newKey(), h.render(body)).later)
	}
}

func triggerOf(flag string) string { return strings.TrimSuffix(flag, "s") + "_hooks" }

func (g *Instance) newKey() string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", g.nextID()) }

var templateField = regexp.MustCompile(`\{\{(\w+)\}\}`)

func (h *hook) render(body object) []byte {
	if h.Template != "" {
		return []byte(templateField.ReplaceAllStringFunc(h.Template, func(field string) string { return fmt.Sprint(body[strings.Trim(field, "{}")]) }))
	}
	encoded, _ := json.Marshal(body) // It holds only what JSON can.
	return encoded
}

func (h *hook) address() string {
	address := h.URL
	for name, value := range h.Variables {
		address = strings.ReplaceAll(address, "{"+name+"}", value)
	}
	return address
}

// delivery is a request that is ready to be sent without the lock.
type delivery struct {
	g       *Instance
	hook    *hook
	address string
	entry
	secrets map[string]string
}

func (g *Instance) request(h *hook, trigger, key string, body []byte) *delivery {
	title := strings.Split(strings.TrimSuffix(trigger, "s"), "_")
	event := strings.Join(mapped(title, func(word string) string { return strings.ToUpper(word[:1]) + word[1:] }), " ")
	if h.Owner == SystemOwner {
		event = "System Hook"
	}
	header := map[string]string{
		"Content-Type": "application/json", "User-Agent": "GitLab/" + g.options.Version, "X-Gitlab-Instance": webURL,
		"X-Gitlab-Event": event, "X-Gitlab-Event-UUID": g.newKey(), "X-Gitlab-Webhook-UUID": g.newKey(),
	}
	if g.atLeast(17, 4) {
		header["Idempotency-Key"] = key
	}
	if g.atLeast(19, 0) {
		header["webhook-id"], header["webhook-timestamp"] = key, strconv.FormatInt(time.Now().Unix(), 10)
	}
	if h.SigningToken != "" {
		header["webhook-signature"] = signature(h.SigningToken, key, header["webhook-timestamp"], body)
	}
	secrets := map[string]string{}
	if maps.Copy(secrets, h.Headers); h.Token != "" {
		secrets["X-Gitlab-Token"] = h.Token
	}
	return &delivery{g: g, hook: h, address: h.address(), secrets: secrets, entry: entry{url: h.URL, trigger: trigger, header: header, body: body}}
}

func signature(signingToken, id, timestamp string, body []byte) string {
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(signingToken, "whsec_"))
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

var (
	client = &http.Client{
		Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	// email is as wide as Ruby's pattern, which also takes refs/tags/app@1.2.0.
	email = regexp.MustCompile(`"[\w.!#$%&'*+/=?^{|}~-]+@[A-Za-z0-9.-]+"`)
)

func (d *delivery) later() { d.send() }

// send returns the status as the log has it.
func (d *delivery) send() string {
	d.status = "internal error"
	if request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, d.address, bytes.NewReader(d.body)); err == nil {
		for _, header := range []map[string]string{d.secrets, d.header} {
			for name, value := range header {
				request.Header.Set(name, value)
			}
		}
		if response, err := client.Do(request); err == nil {
			d.status = strconv.Itoa(response.StatusCode)
			_ = response.Body.Close()
		}
	}
	d.g.change(d.record)
	return d.status
}

func (d *delivery) record() {
	g, h := d.g, d.hook
	d.log(g.now())
	switch {
	case d.status[0] == '2' || d.status[0] == '3':
		h.failures, h.disabledUntil = 0, time.Time{}
	case g.status(h) == "executable":
		if h.failures++; g.options.NeverDisables || h.Owner == SystemOwner {
			h.failures = 1
		} else if h.failures >= temporaryFrom {
			h.disabledUntil = g.now().Add(min(time.Minute<<min(h.failures-temporaryFrom, 11), 24*time.Hour))
		}
	}
}

func (d *delivery) log(at time.Time) {
	for name := range d.secrets {
		d.header[name] = "[REDACTED]"
	}
	if d.body = email.ReplaceAll(d.body, []byte(`"[REDACTED]"`)); len(d.body) > loggedBytes {
		d.body = []byte(`{"oversize":true}`)
	}
	d.id, d.at = d.g.nextID(), at
	d.hook.log = append(d.hook.log, d.entry)
}

func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
