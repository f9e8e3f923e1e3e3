"""Pure decisions on plain data: no I/O, no clock, no async."""
