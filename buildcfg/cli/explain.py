"""buildcfg explain"""

import json

from buildcfg.cli.parser import Parser
from buildcfg.report.catalogue import explanations, known_code


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="buildcfg explain",
        description="Give a code's cause, an example, the cures and the check's blind spots.",
    )
    parser.add_argument("code", nargs="?", metavar="CODE", help="without one, list the codes")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    options = parser.parse_args(arguments)
    texts = explanations()
    if options.code is not None:
        code = known_code(options.code)
        texts = {code: texts[code]}
    if options.format == "json":
        codes = [{"code": code, "explanation": text} for code, text in texts.items()]
        print(json.dumps({"schema": 1, "codes": codes}, indent=2))
    elif options.code is not None:
        print(*texts.values(), end="")
    else:
        for code, text in texts.items():
            paragraphs = (part for part in text.split("\n\n") if not part.startswith("#"))
            print(f"{code:26}{' '.join(next(paragraphs).split()).partition('. ')[0].rstrip('.')}")
    return 0
