"""Scripts for sed and awk that only print. Whatever the programs' versions could read differently is refused."""

import re

_BRACKETS = r"\[\^?+\]?+(?:\[:\w+:\]|\[(?![:.=])|\\[sdwtn.\\-]|[^\[\]\\\n])*+\]"
_SED_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|/(?:\\.|{_BRACKETS}|[^/\\\[\n])*+/I?)"
_SED_COMMAND = re.compile(
    rf"""[\s;]*+(?:{_SED_ADDRESS}(?:[ ]*,[ ]*(?:{_SED_ADDRESS}|[+~]\d+))?)?[ ]*+!?[ ]*+
    (?: \{{
      | (?: [}}=dDFgGhHnNpPxz] | [lqQ][ ]?\d* | [:btT][ ]?\w*
          | s(?P<s>[/|\#,@!%~_]) (?:\\.|{_BRACKETS}|(?!(?P=s))[^\\\[\n])*+ (?P=s)
                                 (?:\\.|(?!(?P=s))[^\\\n])*+ (?P=s) [gpiImM\d]*
          | y/[^/\\\[\n]*/[^/\\\n]*/
        ) [ ]*+ (?=[;}}\n]|\Z)
    )[\s;]*+""",
    re.VERBOSE,
)
# A string, or a regular expression where no division can stand. Versions differ on a slash between square brackets.
_AWK_LITERAL = re.compile(
    r"""(?:"(?:\\.|[^"\\\n])*+"|(?:^|(?<=[(,~!{};&|\n]))[ \t]*/(?:\\.|"""
    r"""\[\^?+(?:\[:\w+:\]|\\[^\]/\n]|[^\[\]/\\\n])++\]|[^/\\\[\n])++/)|(?P<doubt>["/#\\])"""
)


def sed_only_prints(script: str) -> bool:
    at = 0
    while at < len(script) and (command := _SED_COMMAND.match(script, at)):
        at = command.end()
    return at == len(script)


def awk_only_prints(program: str) -> bool:
    # Literals are dropped up to the first place where we may mistake code for one. The rest counts as code.
    code, rest, at = "", "", 0
    for literal in _AWK_LITERAL.finditer(program):
        code, at = code + program[at : literal.start()] + " ", literal.end()
        if literal["doubt"]:
            rest, at = program[literal.start() :], len(program)
            break
    code += program[at:]
    # `@` loads code or calls a function by its name. A file that gawk reads may be a network address.
    if re.search(r"(?s)system|[|@]|ARGV|SYMTAB|getline.*<|\\\n", (code + rest).replace("||", " ")):
        return False
    if ">" in rest and "print" in code + rest.rpartition(">")[0]:
        return False
    for _ in range(10):  # between round brackets, `>` compares
        code = re.sub(r"\((?:(?!print)[^()])*+\)", " ", code)
    return not any(">" in statement.partition("print")[2] for statement in re.split(r"[;{}]", code))
