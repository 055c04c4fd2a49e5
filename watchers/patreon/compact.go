package patreon

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

// escape matches a surrogate pair, or any other escape. Outside strings JSON has no backslash.
var escape = regexp.MustCompile(`\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|u....|.)`)

// compact drops the spaces and the needless escapes of a JSON text, as JSON.stringify would. Some
// receivers verify the signature against a body that they have parsed and written again.
func compact(body []byte) (string, error) {
	var compacted bytes.Buffer
	if err := json.Compact(&compacted, body); err != nil {
		return "", err
	}
	return escape.ReplaceAllStringFunc(compacted.String(), func(escaped string) string {
		var plain string
		if escaped[1] != 'u' && escaped[1] != '/' || json.Unmarshal([]byte(`"`+escaped+`"`), &plain) != nil ||
			plain < " " || strings.ContainsAny(plain, `"\`+string(unicode.ReplacementChar)) {
			return escaped
		}
		return plain
	}), nil
}
