"""The `widemargin` command. Nothing heavy is imported until a command runs."""
