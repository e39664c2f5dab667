"""The `pipeline` command, one file per subcommand."""
