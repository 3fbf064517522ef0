"""Starting a run, and going on with one."""
