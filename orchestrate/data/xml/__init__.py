"""Reading XML."""
