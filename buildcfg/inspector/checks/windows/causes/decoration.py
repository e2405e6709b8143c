"""What each difference between two decorated names means, and its cures."""

from buildcfg.binaries.names.decorations import Decoration, Redecorated
from buildcfg.report import Wording


def describe_decoration(difference: Redecorated, both: str, user: str, library: str) -> Wording:
    kind, wanted, found = difference
    rebuild = f"rebuild {user} with the headers and the import library of this {library}"
    other_release = f"install the release of {library} that {user} was built for"
    evidence, fix = [], [f"or {rebuild}"]
    match kind:
        case Decoration.CLASS_KEY:
            summary = f"{user} was compiled with {wanted}, and {library} with {found}"
            evidence = ["MSVC's names record whether a type is a struct or a class"]
            fix.append(f"or declare it as {wanted} everywhere, forward declarations too (C4099)")
        case Decoration.CONVENTION:
            summary = f"{both} disagree about a calling convention: {wanted} against {found}"
            fix.append(
                "or spell the convention out in the header, and give both projects one C/C++ > "
                "Advanced > Calling Convention (/Gd, /Gz, /Gr or /Gv)"
            )
        case Decoration.WIDE_CHARACTER:
            summary = f"{both} disagree about wchar_t: {wanted} against {found}"
            odd = library if wanted == "wchar_t" else user
            fix = [
                f"or rebuild {odd} with /Zc:wchar_t, not /Zc:wchar_t-: C/C++ > Language > Treat "
                "WChar_t As Built in Type"
            ]
        case Decoration.ACCESS:
            summary = f"{user} imports a member as {wanted}, and {library} has it as {found}"
            evidence = [
                "MSVC's names record a member's access, and whether it is virtual or static"
            ]
        case Decoration.TYPE:
            summary = f"{both} disagree about a return type, or the type of a variable"
            evidence = ["MSVC's names record those types"]
        case Decoration.UNDERSCORE:
            summary = f"{both} spell a name with and without a leading underscore"
        case Decoration.LETTER_CASE:
            summary = f"{both} spell a name in different cases, which matters for an export"
        case Decoration.COMPILER:
            summary = (
                f"{user} was built by {wanted} and {library} by {found}, whose C++ names differ"
            )
            evidence = ["their C++ ABIs differ too, so renaming the exports does not help"]
            other_release = f"install the {wanted} build of {library}"
            fix = [
                "or build both with one compiler; clang-cl has MSVC's ABI",
                'or pass only extern "C" functions between them',
            ]
    return Wording(summary, evidence, fix, [other_release])
