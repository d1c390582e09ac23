"""`import-model`: someone else's weights as a pack."""
