"""What one sensor adds to another."""
