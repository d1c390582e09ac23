"""The script that ray-casts the demo's drive."""
