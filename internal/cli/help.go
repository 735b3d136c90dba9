package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// plainSwitches has the help show --json, where pflag would show --json[=true|false].
func plainSwitches(root *cobra.Command) {
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				if flag.Value.Type() == "bool" {
					flag.Value = switchFlag{flag.Value}
				}
			})
		}
		help(cmd, args)
	})
}

// describeHelp gives cobra's own command an example, like the others.
func describeHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // it has just been added
	help.Use, help.Short = "help [COMMAND]", "Print a command's help"
	help.Long = `  berth help run
  berth help env pack

Prints what --help would print after that command.`
}
