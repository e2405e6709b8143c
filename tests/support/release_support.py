"""Two releases of a library, built from one text in which «old|new» marks what differs.

A case in tests/releases/cases has:
  header, library    the public header and the source; `private` is a header that is not installed
  other              a second public header, other.h
  client             an expression that is true with the old release; `before` precedes its main()
  flags, script      for the library's build, and its version script; `client_flags` for the client
  headers, used_by   whether diff gets those options
  error, warning     what the only finding says; with neither, there is none. `findings` if more.
  stripped           whether the error survives `strip`
  not_with           a kind of build in which the case shows something else
  copies             whether the failure needs a copy relocation, which only some compilers emit
"""

import re
from pathlib import Path

import buildcfg

_CHOICE = re.compile(r"«([^|»]*)\|([^»]*)»")


def in_release(text, side):
    return _CHOICE.sub(r"\1" if side == "old" else r"\2", text)


def build_release(shop, side, case, compiler="gcc", flags="-g -O2"):
    suffix = "cc" if "++" in compiler else "c"
    texts = {key: in_release(case.get(key, ""), side) for key in ("private", "script", "flags")}
    shop.write(f"{side}/include/lib.h", in_release(case["header"], side))
    shop.write(f"{side}/include/other.h", case.get("other", ""))
    shop.write(f"{side}-source/state.h", texts["private"])
    source = '#include "lib.h"\n#include "state.h"\n' + in_release(case["library"], side)
    shop.write(f"{side}-source/lib.{suffix}", source)
    if texts["script"]:
        shop.write(f"{side}-source/lib.map", texts["script"])
        flags += f" -Wl,--version-script,{side}-source/lib.map"
    shop.sh(
        f"{compiler} -w -shared -fPIC -I{side}/include {side}-source/lib.{suffix} "
        f"-Wl,-soname,liblib.so.1 -o {side}/liblib.so.1 {flags} {texts['flags']}"
    )


def build_releases(shop, case, compiler="gcc", flags="-g -O2"):
    for side in ("old", "new"):
        build_release(shop, side, case, compiler, flags)


def build_client(shop, case, compiler="gcc"):
    source = (
        f'#include "lib.h"\n{case.get("before", "")}\nint main() {{ return !({case["client"]}); }}'
    )
    copies = "-fno-pic -no-pie" if case.get("copies") else ""
    flags = f"-O1 -Iold/include old/liblib.so.1 {copies} {case.get('client_flags', '')}"
    shop.program("client", source, flags, compiler)


def diff(**options):
    return buildcfg.diff(Path("old/liblib.so.1"), "new/liblib.so.1", **options)


def text_of(finding):
    return "\n".join([finding.summary, *finding.evidence, *finding.fix])


def serious(report):
    return [finding for finding in report.findings if finding.severity != "note"]
