"""Many recordings at once, on this machine's cores or on a Ray cluster."""
