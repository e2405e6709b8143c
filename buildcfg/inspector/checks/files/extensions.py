"""A Python extension whose symbols all bind, but which was built for another Python or NumPy."""

from collections.abc import Iterator

from buildcfg.binaries.python_extensions import imports_modules, is_extension
from buildcfg.inspector.checks import Check, Context, Stage
from buildcfg.inspector.loader import Load
from buildcfg.report import Fault


def find(context: Context, load: Load) -> Iterator[Fault]:
    root = load.root
    if root and root in load.objects and not root.file.is_program and is_extension(root.file):
        from buildcfg.inspector.checks.causes.other_numpy import check_numpy
        from buildcfg.inspector.checks.causes.other_python import check_python

        yield from check_python(context, root)
        for member in load.objects:  # the code that calls NumPy may lie in a library
            if member is root or imports_modules(member.file):
                yield from check_numpy(context, member)


CHECK = Check(find, ("header-library-mismatch",), Stage.FILES, rank=40)
