"""The turn rules: a state machine with no I/O and no clock, and the only code that changes a `Turn`."""
