"""The functions through which every read and write goes."""
