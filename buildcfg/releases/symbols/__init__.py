"""Comparing what survives `strip`: exported names, their versions and sizes, and vtables."""
