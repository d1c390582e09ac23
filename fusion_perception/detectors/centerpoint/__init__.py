"""Autoware's CenterPoint."""
