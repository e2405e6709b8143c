"""protobuf, whose compiler, headers and library must all be of one release."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from buildcfg.configure.probe.compilers import locate
from buildcfg.configure.probe.installations import ProbeContext
from buildcfg.configure.probe.packages import PackageNames
from buildcfg.configure.probe.recipe import Recipe, release_in_file_name
from buildcfg.configure.probe.results import Candidate, Library, Rejection, dotted, numbers
from buildcfg.configure.probe.roots import search_list

_FIRST_SHORT_RELEASE = 22  # 3.21.12 was followed by 22.0, which its macro calls 4.22.0
_BROKEN = "not a working protoc"


class Protobuf(Recipe):
    name = title = pkg_config = "protobuf"
    headers = ("google/protobuf/stubs/common.h",)
    libraries = ("protobuf",)
    packages = PackageNames(
        apt=("libprotobuf-dev",),
        apt_tools=("protobuf-compiler",),
        dnf=("protobuf-devel", "protobuf-compiler"),
        zypper=("protobuf-devel",),
        pacman=("protobuf",),
        other_mingw="configure with --toolchain=windows --install-missing, which builds it",
    )
    uses_cxx_types = True
    header_version = ("GOOGLE_PROTOBUF_VERSION",)
    body = """\
  GOOGLE_PROTOBUF_VERIFY_VERSION;
  report("text", google::protobuf::internal::VersionString(GOOGLE_PROTOBUF_VERSION));"""

    def release(self, text: str) -> tuple[int, ...]:
        parts = numbers(text)
        if len(parts) == 1:
            parts = (parts[0] // 1000000, parts[0] // 1000 % 1000, parts[0] % 1000)
        if parts and parts[0] >= _FIRST_SHORT_RELEASE:
            return parts[:2]
        return parts[1:] if len(parts) == 3 and parts[1] >= _FIRST_SHORT_RELEASE else parts

    def library_release(self, candidate: Candidate, reported: Mapping[str, str]) -> tuple[int, ...]:
        # Up to 3.21 the file is libprotobuf.so.N.0.PATCH, where N is not a release number.
        named = release_in_file_name(candidate)
        if len(named) == 3 and named[1] > 0 and named[0] >= _FIRST_SHORT_RELEASE:
            return named[:2]
        return self.release(candidate.declared_version)

    def check_library(
        self, context: ProbeContext, library: Library, reported: Mapping[str, str]
    ) -> Library | Rejection:
        candidate = library.candidate
        releases = {
            path: self._release_of(context, path) for path in _compilers(context, candidate)
        }
        fitting = next((path for path in releases if releases[path] == library.version), None)
        if fitting is None:
            found = [f"{path} is {release or _BROKEN}" for path, release in releases.items()]
            rejection = candidate.rejected(
                "protoc-mismatch" if found else "missing-dependency",
                f"no protoc matches the protobuf {library.version} headers in {candidate.prefix}",
                *found,
                "the code that protoc writes compiles only with the headers of its own release",
            )
            return replace(rejection, keys=("PROTOC",))
        first = locate(context.request, "protoc")
        notes = library.notes
        if first in releases and releases[first] != library.version:
            notes += (
                f"the protoc on PATH ({first}) is {releases[first] or _BROKEN}, and the headers "
                f"are {library.version}; the build uses {fitting}",
            )
        with_protoc = replace(candidate, programs={"protoc": fitting})
        return replace(library, candidate=with_protoc, notes=notes)

    def _release_of(self, context: ProbeContext, protoc: Path) -> str | None:
        result = context.runner.run([protoc, "--version"])
        return (result.ok and dotted(self.release(result.stdout))) or None


def _compilers(context: ProbeContext, candidate: Candidate) -> list[Path]:
    request = context.request
    if named := request.value("PROTOC"):
        return [locate(request, named) or Path(named)]
    folders = [candidate.prefix / "bin", *search_list(request, "PATH"), Path("/usr/bin")]
    return list(filter(None, (locate(request, str(folder / "protoc")) for folder in folders)))
