"""Comparing the types that the interface reaches, from DWARF."""
