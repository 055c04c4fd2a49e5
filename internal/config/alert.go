package config

import (
	"fmt"

	"github.com/hookmedic/hookmedic/internal/apiclient"
	"github.com/hookmedic/hookmedic/internal/secret"
)

// Alert is one alert channel. Exactly one of its kinds is set.
type Alert struct {
	// Name ties stored alerts to the channel, so they survive a corrected address. By default it
	// is the kind and its place among that kind: "slack", "slack-2".
	Name      string     `key:"name"`
	Slack     *Slack     `key:"slack"`
	PagerDuty *PagerDuty `key:"pagerduty"`
	Webhook   *Webhook   `key:"webhook"`
}

// Slack posts through an incoming webhook, or with a bot token.
type Slack struct {
	WebhookURL secret.Value `key:"webhook_url"`
	Token      secret.Value `key:"token"`
	Channel    string       `key:"channel"`
	APIURL     secret.Value `key:"api_url"`
}

// PagerDuty sends to the Events API v2.
type PagerDuty struct {
	RoutingKey secret.Value `key:"routing_key"`
	// URL replaces the whole enqueue URL.
	URL secret.Value `key:"url"`
}

// Webhook posts JSON with a Standard Webhooks signature.
type Webhook struct {
	URL    secret.Value `key:"url"`
	Secret secret.Value `key:"secret"`
}

func (d *decoder) alerts(nodes []node) ([]Alert, error) {
	var alerts []Alert
	perKind, named := map[string]int{}, map[string]bool{}
	for _, n := range nodes {
		var alert Alert
		if err := d.fill(n, &alert); err != nil {
			return nil, err
		}
		kind, err := alert.validate(n)
		if err != nil {
			return nil, err
		}
		if perKind[kind]++; alert.Name == "" {
			alert.Name = kind
			if perKind[kind] > 1 {
				alert.Name = fmt.Sprintf("%s-%d", kind, perKind[kind])
			}
		}
		if err := checkName(n, alert.Name); err != nil {
			return nil, err
		}
		if named[alert.Name] {
			return nil, n.errorf("two alert channels are named %q", alert.Name)
		}
		named[alert.Name] = true
		alerts = append(alerts, alert)
	}
	return alerts, nil
}

func (a Alert) validate(n node) (kind string, err error) {
	switch {
	case a.Slack != nil && a.PagerDuty == nil && a.Webhook == nil:
		n = n.child("slack")
		if bot := a.Slack.Token.IsSet(); bot == a.Slack.WebhookURL.IsSet() || bot != (a.Slack.Channel != "") {
			return "", n.errorf(`slack needs either webhook_url, or token and channel (in quotes, if it starts with #)`)
		}
		if err := checkURL(n, "api_url", a.Slack.APIURL); err != nil {
			return "", err
		}
		return "slack", checkURL(n, "webhook_url", a.Slack.WebhookURL)
	case a.PagerDuty != nil && a.Slack == nil && a.Webhook == nil:
		n = n.child("pagerduty")
		if !a.PagerDuty.RoutingKey.IsSet() {
			return "", n.errorf("pagerduty needs a routing_key")
		}
		return "pagerduty", checkURL(n, "url", a.PagerDuty.URL)
	case a.Webhook != nil && a.Slack == nil && a.PagerDuty == nil:
		n = n.child("webhook")
		if !a.Webhook.URL.IsSet() || !a.Webhook.Secret.IsSet() {
			return "", n.errorf("webhook needs a url and a secret")
		}
		return "webhook", checkURL(n, "url", a.Webhook.URL)
	}
	return "", n.errorf("each entry of alerts is one of slack, pagerduty or webhook, with its settings")
}

func checkURL(parent node, key string, address secret.Value) error {
	if !address.IsSet() {
		return nil
	}
	revealed, err := address.Reveal()
	if err == nil {
		_, err = apiclient.ParseURL(revealed)
	}
	if err != nil {
		return parent.child(key).errorf("%s %v", key, err)
	}
	return nil
}
