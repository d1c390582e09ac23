"""Checks that report evidence, and the one monitor that turns it into states and the planner's go or stop."""
