package shell

import (
	"errors"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A Hole is a place in a line where a value goes, classed by the quoting in force there.
type Hole int

const (
	// evaluated is anywhere that quotes do not protect or nest reliably: arithmetic, backquotes,
	// ${...} and $'...'.
	evaluated Hole = iota
	bare
	inSingleQuotes
	inDoubleQuotes
)

// Holes classes the places between the pieces of a line.
func (p *Parser) Holes(pieces []string) ([]Hole, error) {
	// The stand-in is valid in arithmetic, and cannot extend a variable's name before it.
	const standIn = "+0"
	file, err := p.parse(strings.Join(pieces, standIn))
	if err != nil {
		return nil, err
	}
	holes := make([]Hole, len(pieces)-1)
	offset := 0
	for i := range holes {
		offset += len(pieces[i])
		holes[i] = holeAt(file, uint(offset))
		offset += len(standIn)
	}
	return holes, nil
}

func holeAt(file *syntax.File, offset uint) Hole {
	quoting, risky := bare, false
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil || offset < node.Pos().Offset() || offset >= node.End().Offset() {
			return false
		}
		switch node := node.(type) {
		case *syntax.SglQuoted:
			quoting, risky = inSingleQuotes, risky || node.Dollar
		case *syntax.DblQuoted:
			quoting = inDoubleQuotes
		case *syntax.CmdSubst:
			quoting, risky = bare, risky || node.Backquotes
		case *syntax.BinaryTest:
			risky = risky || strings.HasPrefix(node.Op.String(), "-") // -eq and its kin
		case *syntax.UnaryTest:
			risky = risky || node.Op == syntax.TsVarSet
		case *syntax.Assign:
			risky = risky || node.Index != nil
		case *syntax.ArrayElem:
			risky = risky || node.Index != nil
		case *syntax.Redirect:
			risky = risky || node.Op == syntax.DplOut // bash expands the word after >& twice
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.ParamExp, *syntax.ExtGlob:
			risky = true
		}
		return true
	})
	if risky || len(file.Stmts) == 0 || offset >= file.Stmts[len(file.Stmts)-1].End().Offset() { // or in a comment
		return evaluated
	}
	return quoting
}

var (
	inert = regexp.MustCompile(`^[\w./+-]+$`)

	// ErrWouldBeEvaluated is returned by [Hole.Fill] when no quoting can keep a value text.
	ErrWouldBeEvaluated = errors.New("bash would evaluate it there")
)

// Fill spells value so that, in this hole, it stays one word and is never run.
func (h Hole) Fill(value string) (string, error) {
	switch {
	case h == bare:
		return quoteAlways(value), nil
	case h == inDoubleQuotes:
		return `"` + quoteAlways(value) + `"`, nil
	case inert.MatchString(value):
		return value, nil
	case h == inSingleQuotes:
		return "'" + quoteAlways(value) + "'", nil
	}
	return "", ErrWouldBeEvaluated
}
