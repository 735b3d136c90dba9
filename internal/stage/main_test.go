package stage

import (
	"testing"

	"berth/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }
