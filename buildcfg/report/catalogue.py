"""The codes of findings. Each is explained by one Markdown file in codes/."""

import difflib
from importlib import resources

from buildcfg.errors import BuildcfgError


def explanations() -> dict[str, str]:
    files = resources.files("buildcfg.report").joinpath("codes").iterdir()
    texts = {file.name.removesuffix(".md"): file.read_text(encoding="utf-8") for file in files}
    return dict(sorted(texts.items()))


def summary_of(explanation: str) -> str:
    """The first sentence."""
    paragraph = next(part for part in explanation.split("\n\n") if not part.startswith("#"))
    return " ".join(paragraph.split()).partition(". ")[0].rstrip(".")


def known_code(text: str) -> str:
    """The code as the catalogue spells it, given it in any case or as "error[code]"."""
    code = text.strip().lower().replace("_", "-").rpartition("[")[2].rstrip("]:")
    codes = list(explanations())
    if code in codes:
        return code
    nearest = difflib.get_close_matches(code, codes, n=1)
    advice = f"did you mean {nearest[0]}?" if nearest else "`buildcfg explain` lists them"
    raise BuildcfgError(f"unknown code {text!r}; {advice}")
