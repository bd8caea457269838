"""One module for each subcommand of `deltace`."""
