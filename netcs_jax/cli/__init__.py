"""The `netcs` command."""
