"""The codes of findings. Each is explained by one Markdown file in codes/."""

from importlib import resources

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.image_view import on_this_machine
from buildcfg.base.spelling import LOOSE, spelling_advice


def explanations() -> dict[str, str]:
    with on_this_machine():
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
    advice = spelling_advice(code, codes, LOOSE, otherwise="`buildcfg explain` lists them")
    raise BuildcfgError(f"unknown code {text!r}; {advice}")
