"""Replaying a recording with faults put into its messages."""
