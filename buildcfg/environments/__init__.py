"""`buildcfg doctor`: the packages of a Python environment, their verdicts and their cures."""
