"""One HTTP attempt, and what its reply means."""
