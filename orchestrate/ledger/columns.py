"""The columns of a loop's tally. Each record read is left out or batched, and then has one outcome."""

LEFT_OUT = ("filtered", "dropped", "invalid")
OUTCOMES = ("accepted", "rejected", "unknown", "not_sent")
COLUMNS = ("read", *LEFT_OUT, "batched", *OUTCOMES)
