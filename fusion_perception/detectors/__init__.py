"""The detector seam, model packs, and one folder for each architecture."""
