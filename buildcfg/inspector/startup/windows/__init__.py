"""Start-up under Windows: PE files, their entry points, and models of Windows' own DLLs."""
