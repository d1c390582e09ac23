"""What is wrong with a rig or a recording, and how to fix it."""
