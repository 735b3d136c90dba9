package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"berth/internal/diag"
	"berth/internal/text"
)

// config is the user's config.toml. Flags beat variables, which beat it.
type config struct {
	Scheduler string `toml:"scheduler"`
}

const maxConfig = 1 << 20

// configPath is "" for a user with no home.
func (a *app) configPath() string {
	if dir := a.env.Get("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "berth", "config.toml")
	}
	if home := a.env.Get("HOME"); home != "" {
		return filepath.Join(home, ".config", "berth", "config.toml")
	}
	return ""
}

func loadConfig(path string) (c config, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return c, nil
	} else if errors.Is(err, fs.ErrPermission) {
		if _, err := os.Stat(path); err != nil {
			return c, nil // the home of another user, as after su
		}
	}
	if err != nil {
		return c, fmt.Errorf("cannot read %s: %w", path, diag.Cause(err))
	}
	defer file.Close()
	content, err := text.ReadAll(path, file, maxConfig)
	if err != nil {
		return c, err
	}
	err = toml.NewDecoder(strings.NewReader(content)).DisallowUnknownFields().Decode(&c)
	if strict, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := strict.Errors[0].Position()
		return c, diag.Errorf("%s:%d: unknown setting %s", path, line, strings.Join(strict.Errors[0].Key(), ".")).Hint("the settings are: scheduler")
	}
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := e.Position()
		return c, diag.Errorf("%s:%d:%d: %w", path, line, column, e).Hint(`write a setting as in: scheduler = "local"`)
	}
	return c, err
}
