"""Which NetworkPolicy an exposed Service needs. Start at `decision.decide`."""
