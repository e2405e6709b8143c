"""Turns what the model found into diagnoses: who is at fault, and what would mend it."""
