"""Every click command in this package is a command of `orchestrate`."""
