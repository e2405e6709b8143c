"""Works out what importing each package does, and which package is at fault if that fails."""
