"""Model packs, backends, and the networks' inputs and outputs."""
