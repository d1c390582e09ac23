"""The fusion-perception command, one module per subcommand."""
