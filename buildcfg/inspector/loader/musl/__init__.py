"""musl's loader, as ldso/dynlink.c has it in releases 1.2.2 to 1.2.5."""
