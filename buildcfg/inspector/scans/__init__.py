"""What one inspection knows across its processes. Each loader has a Scan of its own."""
