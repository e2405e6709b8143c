"""zlib."""

from buildcfg.configure.probe.packages import PackageNames
from buildcfg.configure.probe.recipe import Recipe


class Zlib(Recipe):
    name = title = pkg_config = "zlib"
    headers = ("zlib.h",)
    libraries = ("z",)
    header_version = ("ZLIB_VERSION",)
    body = 'report("version", zlibVersion());'
    packages = PackageNames(
        apt=("zlib1g-dev",),
        apt_mingw=("libz-mingw-w64-dev",),
        dnf=("zlib-devel",),
        zypper=("zlib-devel",),
        pacman=("zlib",),
    )
