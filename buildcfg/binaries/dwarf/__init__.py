"""What a file's debug information says about its functions, variables and types."""
