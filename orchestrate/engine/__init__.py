"""The flow model, the one loop, and the functions through which every read and write goes."""
