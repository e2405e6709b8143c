import sys

from buildcfg.cli import main

sys.exit(main())
