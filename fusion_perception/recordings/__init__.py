"""Bags and data sets, in and out."""
