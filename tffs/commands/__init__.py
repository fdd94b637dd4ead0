"""The `tffs` subcommands that look at storage and at the environment. Those that ship a plugin are in `deploy`."""
