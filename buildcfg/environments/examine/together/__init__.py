"""Faults that show only when several packages, or all of one, are loaded and started."""
