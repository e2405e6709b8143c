"""`diff`: whether programs built against one release of a library still work with the next."""
