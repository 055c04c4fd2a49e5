// Package filter applies a subscription's filter, written in Shopify's search syntax, to a body.
package filter

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	maxLength = 16 << 10
	maxDepth  = 32
)

// Filter is a parsed filter: one term, or a group of filters.
type Filter struct {
	negated bool
	term    *term
	// operands[i] and operands[i+1] are joined by OR if ors[i] is set, and otherwise by AND.
	operands []*Filter
	ors      []bool
}

type term struct {
	path       string
	comparator string
	value      string
	// prefix is set by a trailing *, and alone that asks whether the field has any value.
	prefix bool
}

var (
	termSyntax = regexp.MustCompile(`^(\w+(?:\.\w+)*\??):(>=|<=|>|<)? *("(?:[^"\\]|\\.)*"\*?|'(?:[^'\\]|\\.)*'\*?|(?:[^\s()\\'"]|\\.)(?:[^\s()\\]|\\.)*)`)
	keyword    = regexp.MustCompile(`^(AND|OR|NOT)(?:\s|\(|$)`)
	escape     = regexp.MustCompile(`\\(.)`)
)

// Parse reads a filter. It refuses what it does not understand, as a guess would drop events.
func Parse(source string) (*Filter, error) {
	if len(source) > maxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	p := &parser{rest: strings.TrimSpace(source)}
	if p.rest == "" {
		return &Filter{}, nil
	}
	filter, err := p.group(0)
	if err == nil && p.rest != "" {
		return nil, errors.New("it has a ) without a (")
	}
	return filter, err
}

type parser struct{ rest string }

func (p *parser) skip(length int) { p.rest = strings.TrimSpace(p.rest[length:]) }

func (p *parser) symbol(symbol string) bool {
	found := strings.HasPrefix(p.rest, symbol)
	if found {
		p.skip(len(symbol))
	}
	return found
}

func (p *parser) keyword(word string) bool {
	match := keyword.FindStringSubmatch(p.rest)
	return match != nil && match[1] == word && p.symbol(word)
}

func (p *parser) group(depth int) (*Filter, error) {
	group := &Filter{}
	for {
		operand, err := p.operand(depth)
		if err != nil {
			return nil, err
		}
		group.operands = append(group.operands, operand)
		if p.rest == "" || p.rest[0] == ')' {
			return group, nil
		}
		group.ors = append(group.ors, !p.keyword("AND") && p.keyword("OR"))
	}
}

func (p *parser) operand(depth int) (*Filter, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	}
	if p.keyword("NOT") || p.symbol("-") {
		inner, err := p.operand(depth + 1)
		return &Filter{negated: true, operands: []*Filter{inner}}, err
	}
	if p.symbol("(") {
		inner, err := p.group(depth + 1)
		if err == nil && !p.symbol(")") {
			return nil, errors.New("it has a ( without a )")
		}
		return inner, err
	}
	match := termSyntax.FindStringSubmatch(p.rest)
	if match == nil {
		return nil, fmt.Errorf("expected field:value at %.30q", p.rest)
	}
	p.skip(len(match[0]))
	value, prefix := match[3], false
	if strings.HasSuffix(value, "*") && !strings.HasSuffix(value, `\*`) {
		value, prefix = value[:len(value)-1], true
	}
	if value != "" && (value[0] == '"' || value[0] == '\'') {
		value = value[1 : len(value)-1]
	}
	return &Filter{term: &term{path: match[1], comparator: match[2], value: escape.ReplaceAllString(value, "$1"), prefix: prefix}}, nil
}
