"""Ray-cast drives with exact truth: for `simulate`, the demo and test rigs. They stand in for no real figure."""
