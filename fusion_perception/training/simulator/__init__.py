"""A small ray-cast street, for the sample drive and for test rigs. It stands in for no real figure."""
