"""What importing a module does, worked out from its source. None of it is run."""
