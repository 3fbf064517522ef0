"""Runs, attempts and spooled batches on disk."""
