"""`buildcfg run`: an audit module in the watched processes, and the supervisor that it asks."""
