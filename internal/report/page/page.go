// Package page writes a report as one HTML file that needs nothing else.
package page

import (
	"errors"
	"io"

	"berth/internal/report"
)

// Write writes the page.
func Write(io.Writer, *report.Report) error { return errors.ErrUnsupported }
