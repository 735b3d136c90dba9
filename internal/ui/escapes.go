package ui

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/displaywidth"
)

// The terminal's escape sequences that berth uses. Libraries that have them take tens of milliseconds
// to initialise, in every agent and keeper.
const (
	eraseRight = "\x1b[K"
	eraseBelow = "\x1b[J"
	plain      = "\x1b[m"

	faint  = "\x1b[2m"
	red    = "\x1b[31m"
	green  = "\x1b[32m"
	yellow = "\x1b[33m"
	cyan   = "\x1b[36m"
)

func cursorUp(lines int) string { return "\x1b[" + strconv.Itoa(lines) + "A" }

// onScreen measures text in columns, and takes escape sequences to have none.
var onScreen = displaywidth.Options{ControlSequences: true}

func withoutEscapes(s string) string {
	var text strings.Builder
	for graphemes := onScreen.StringGraphemes(s); graphemes.Next(); {
		if !strings.HasPrefix(graphemes.Value(), "\x1b") {
			text.WriteString(graphemes.Value())
		}
	}
	return text.String()
}

// Text spells out whatever in s would steer a terminal or forge a line.
func Text(s string) string {
	steers := func(r rune) bool { return r != '\t' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
	if utf8.ValidString(s) && !strings.ContainsFunc(s, steers) {
		return s
	}
	var text strings.Builder
	for _, r := range s {
		if steers(r) {
			text.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}
