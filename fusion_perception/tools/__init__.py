"""What the commands do beyond detecting."""
