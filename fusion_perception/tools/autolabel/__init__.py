"""The offline teacher, which may look at the future and take its time."""
