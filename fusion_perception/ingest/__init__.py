"""Message decoding, sensor discovery and the synchroniser."""
