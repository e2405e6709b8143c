import sys
from pathlib import Path

# These tests build their programs with the interpreter's test helper.
sys.path.insert(0, str(Path(__file__).parents[1] / "startup"))
