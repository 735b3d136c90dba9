// Berth runs GPU work on clusters and workstations.
package main

import (
	"os"

	"berth/internal/cli"
)

func main() { os.Exit(cli.Main()) }
