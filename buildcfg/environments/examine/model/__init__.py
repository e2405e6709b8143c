"""The environment as a model of imports: what is there, and where each import stops."""
