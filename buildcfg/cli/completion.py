"""buildcfg completion"""

from buildcfg.cli.parser import Parser

# The words come from --help when Tab is pressed, so they are never out of date, and configure's
# include the options of the project at hand.
_BASH = r"""_buildcfg() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]}
  local command=${COMP_WORDS[1]} words
  if [ "$COMP_CWORD" = 1 ]; then
    words=$(buildcfg --help | sed -n '/^commands:/,$s/^  \([a-z]*\) .*/\1/p')
  elif [[ $word == -* ]]; then
    words=$(buildcfg "$command" --help 2>/dev/null | grep -oE -e '--[a-z0-9][a-z0-9-]*' | sort -u)
  elif [[ $before == --ignore || $before == explain ]]; then
    words=$(buildcfg explain | cut -d ' ' -f 1)
  else
    [[ $before == --* ]] || before="^ "
    words=$(buildcfg "$command" --help 2>/dev/null | grep -oE -m 1 -e "$before +\{[a-z,]+\}" |
      sed 's/.*{//; s/}//; s/,/ /g')
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _buildcfg buildcfg
"""
_ZSH = """(( $+functions[compdef] )) || { autoload -U compinit && compinit -i }
autoload -U +X bashcompinit && bashcompinit
"""
_SCRIPTS = {"bash": _BASH, "zsh": _ZSH + _BASH}


def main(arguments: list[str]) -> int:
    parser = Parser(
        prog="buildcfg completion",
        description='Print a script for your shell. Use it as: eval "$(buildcfg completion bash)"',
    )
    parser.add_argument("shell", choices=list(_SCRIPTS))
    print(_SCRIPTS[parser.parse_args(arguments).shell], end="")
    return 0
