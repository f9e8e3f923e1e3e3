"""The command line, the wiring, and the local sandbox behind `demo`."""
