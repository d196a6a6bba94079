"""The programs that a read-only session may run, and with which arguments."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ALWAYS_SAFE = _names(
    """: [ b2sum basename break bzcat cal cat cd cksum cmp column comm continue cut df diff dirname dirs du echo
    egrep exit expand expr factor false fgrep fmt fold free getconf grep groups head hexdump id join jq let locale
    logname ls lsblk lscpu md5 md5sum nl nproc numfmt od paste pgrep popd pr printenv ps pushd pwd read readlink
    realpath rev seq sha1sum sha224sum sha256sum sha384sum sha512sum shasum sleep stat strings sum sw_vers tac tail
    test tr true tsort tty type uname unexpand uptime users vmstat w wc whereis which who whoami zcat zipinfo"""
)
"""No argument makes these write or run anything. The builtins' hidden evaluations are caught when the line is read."""
SAFE_ON_WINDOWS = _names(
    """dir findstr format-list format-table get-childitem get-content get-item get-location measure-object out-string
    resolve-path select-object select-string sort-object test-path write-output"""
)
"""Likewise, in any letter case. A line in which PowerShell evaluates an argument is not understood."""
UNSAFE_ON_WINDOWS = r"^(date|expand|mount|time)( |$)|^sort.* /|[ =:][\\/]{2}[\w.?]"
"""The names that Windows has for other programs, its `sort /o`, and a path on another machine."""

UNSAFE_OPTIONS = {
    "ag": ("", "pager"),
    "base32": ("o", "output"),
    "base64": ("o", "output"),
    "fd": ("xXl", "exec exec-batch list-details"),
    "fdfind": ("xXl", "exec exec-batch list-details"),
    "file": ("CzZ", "compile uncompress uncompress-noreport"),
    "iconv": ("o", "output"),
    "netstat": ("z", ""),
    "readelf": ("", ""),
    "rg": ("z", "pre hostname-bin search-zip"),
    "shuf": ("o", "output"),
    "sort": ("oT", "output compress-program temporary-directory"),
    "ss": ("DK", "diag kill"),
    "tokei": ("", ""),
    "tree": ("oR", ""),
    "yq": ("is", "in-place inplace split-exp split-exp-file security-enable-system-operator"),
}
"""For each program, the short options and the long options that write or run something."""
TAKES_VALUE = {"fd": "deEt", "fdfind": "deEt", "rg": "egtT", "sort": "kt", "yq": "op"}
"""Short options whose value may follow in the same word, so that its letters are no options."""

# The forms below are regular expressions. They match all the arguments, with a blank before each.
_ARG = r"(?: [^- ]\S*)"
_PIP = (
    rf"(?: (?:list|freeze|show|check)(?:{_ARG}| -[fve]| --(?:files|verbose|all|local|user|editable|not-required|"
    r"exclude-editable|disable-pip-version-check|format(?:=\w+)?))*| config list| cache (?:dir|info))"
)
_JS_LISTING = rf"(?:{_ARG}| -[agl]| --(?:all|global|json|long|parseable|prod|dev|workspaces|(?:depth|omit)(?:=\w+)?))*"
_TAR_OPTION = rf"(?:{_ARG}| -[tvzjJf]+| --(?:list|verbose|gzip|wildcards|exclude=\S+|file(?:=\S+)?))"
_COMPRESSOR = rf"(?: -(?:[lt]v?|dc|cd)| -d -c| --(?:list|test)){_ARG}*"
FORMS = {
    "apt": rf" (?:list|show)(?:{_ARG}| --installed)*",
    "arch": r"",  # on macOS it runs its arguments
    "brew": rf" (?:list(?: --versions)?|--prefix){_ARG}*",
    "bzip2": _COMPRESSOR,
    # Without `--no-deps` or `--locked`, cargo may write its lock file.
    "cargo": r" (?:--list|install --list|locate-project|(?=.* --(?:no-deps|locked|frozen)(?: |$))(?:metadata|tree)"
    r"(?: --(?:no-deps|locked|frozen|offline|workspace|duplicates)| (?:--format-version|--depth|-p|-i)[ =]\w[\w-]*)*)",
    "command": r" -[vV](?: \S+)*",
    "conda": rf" (?:list|info|env list){_ARG}*",
    "date": r"(?: \+\S*| -[uR]| -I\w*| --(?:utc|iso-8601|rfc-3339|date)(?:=\S+)?(?<!--date)| -[dr] \S+)*",
    "docker": r" (?:ps|images|info|logs|inspect|(?:container|image|network|volume) (?:ls|inspect)|compose (?:ps|logs))"
    rf"(?:{_ARG}| -[aqnf]+| --(?:all|no-trunc|(?:format|filter|tail|since)(?:=\S+)?))*",
    "dpkg": rf" (?:-[lLsS]|--list|--print-architecture){_ARG}*",
    "env": r"(?: -0)?",
    "export": r"(?: -p)?",
    "gem": rf" (?:list|env){_ARG}*",
    "go": rf" (?:(?:env|list|doc)(?:{_ARG}| -(?:json|m|f|deps|all|short|src))*|mod graph|help{_ARG}*)",
    "gunzip": rf" -[clt]{_ARG}*",
    "gzip": _COMPRESSOR,
    "hostname": r"(?: -[fsiI])?",
    "lsb_release": r"(?: -[adrcsi]+)*",
    "lsof": rf"(?:{_ARG}| -[nPtap]+| -[nPt]*i\S*| -sTCP:\w+)*",
    "mount": r"",
    "npm": rf" (?:(?:ls|list|explain|why|root|prefix|config (?:get|list)|pkg get){_JS_LISTING}|run(?:-script)?)",
    "nvidia-smi": r"(?: -L)?",
    "objdump": rf"(?:{_ARG}| -[dDfhprsStTxC]+)*",
    "pip": _PIP,
    "pip3": _PIP,
    "pnpm": rf" (?:ls|list|why|root){_JS_LISTING}",
    "pyenv": rf" (?:versions|version|which{_ARG})",
    "rustup": r" (?:toolchain list|target list --installed)",
    "set": r"(?: [-+][eux]+| [-+][eux]*o (?:pipefail|errexit|nounset))*",
    # To tar, an archive with a colon in its name is on another host.
    "tar": rf"(?!.*[:\0])(?: -?[vzjJ]*t[vzjJ]*f?| --list){_TAR_OPTION}*",
    "top": r"(?: -b| -b?[nl] ?\d+)+",
    "ulimit": r"(?: -[anus])?",
    "unzip": rf" -(?:q*[lptv]q*|Z1?){_ARG}*",
    "uv": rf" pip{_PIP}",
    "xz": _COMPRESSOR,
}
PYTHON_MODULES = {"pip": rf"{_PIP}| --version", "json.tool": r"(?: --sort-keys)?(?: [^- \0][^ \0]*)?"}
"""For `python -m`. A second operand of json.tool is its output."""

ONE_OPERAND = {
    "uniq": (r"-[cdiuD]+|-[fsw]\d+|--(count|repeated|unique)", "fsw"),
    "xxd": (r"-[bipu]|-[cgls]\d+", "cgls"),
}
"""Programs that write to a second operand. Each has its plain options, and the letters of those that take a number."""

# Left out are those that load the project's code before they answer, such as pytest and gradle.
_DESCRIBE_THEMSELVES = """awk bash black bun cargo cc clang clang++ cmake conda curl deno docker dotnet
    eslint find flake8 g++ gawk gcc gdb gem gh git java javac kubectl make mvn mypy ninja node npm npx perl php
    pipx pnpm poetry pre-commit prettier protoc psql pyright python rsync ruby ruff rustc rustfmt rustup sed shellcheck
    sqlite3 swift tsc wget xargs yarn zsh"""
VERSION_OR_HELP = {
    r" --(?:version|help)": _names(_DESCRIBE_THEMSELVES) | {*UNSAFE_OPTIONS, *FORMS, *ONE_OPERAND} - {"command", "set"},
    r" -v": _names("bun clang docker g++ gcc gem make node npm perl php pnpm ruby tsc yarn"),
    r" -V": _names("cargo pip pip3 psql python rustc ssh tmux uv"),
    r" -version": _names("ffmpeg java javac mvn"),
    r" version": _names("docker gh git go helm openssl"),
    r" (?:add|build|install|list|run|test) --help": _names("cargo docker pip pip3 uv"),
}
"""Arguments that ask for a version or for help, each with the programs that read them that way."""

GIT_OPTIONS = (
    r"(?: -P| --no-pager| --no-optional-locks| --literal-pathspecs| -C \S+"
    r"| -c (?:color\.\w+=\w+|core\.quote[pP]ath=\w+|core\.pager=(?:cat)?))*"
)
GIT_UNSAFE_OPTIONS = "output ext-diff textconv filters open-files-in-pager show-signature help lost-found"
GIT_TAKES_PATHS = _names("blame check-ignore diff grep log ls-files ls-tree rev-list show status")
"""After `--`, these take no more options. Some others, such as `git stash list`, still do."""
GIT_READ_ONLY = _names(
    """annotate blame cat-file check-attr check-ignore cherry count-objects describe diff diff-files diff-index
    diff-tree for-each-ref fsck grep log ls-files ls-tree merge-base name-rev range-diff rev-list rev-parse shortlog
    show show-branch show-ref status var whatchanged"""
)
_REF_OPTION = r"(?: --(?:sort|format)[= ]\S+| --(?:no-)?(?:color|column)(?:=\w+)?)"
_REF_FILTER = r"(?: -l| --(?:list|points-at|(?:no-)?(?:contains|merged))(?:=\S+)?)"
_BRANCH_OPTION = rf"(?:{_REF_OPTION}| -[arv]+| --(?:all|remotes|verbose|show-current))"
_TAG_OPTION = rf"(?:{_REF_OPTION}| -n\d*)"
_CONFIG_OPTION = r"(?: --(?:global|local|system|show-origin|show-scope|name-only|bool)| (?:-f|--file) \S+)*"
GIT_FORMS = {
    "apply": rf"(?: --(?:check|stat|numstat|summary))+{_ARG}*",
    "bisect": r" log",
    # A name creates a branch or a tag, unless a filter makes it a pattern.
    "branch": rf"{_BRANCH_OPTION}*(?:{_REF_FILTER}(?:{_BRANCH_OPTION}|{_REF_FILTER}|{_ARG})*)?",
    "clean": rf"(?: -[dxX]*n[dxX]*| --dry-run)(?:{_ARG}| -[dxX]+)*",
    "config": rf"{_CONFIG_OPTION}(?:(?: -l| --list| list){_CONFIG_OPTION}|(?: --get(?:-all|-regexp)?| get){_ARG}"
    r"| \w+\.[\w./-]+)",
    "hash-object": rf"{_ARG}+",
    "notes": rf"(?: (?:list|show){_ARG}?)?",
    "reflog": r" show(?: \S+)*|(?: -\S+| \d+| HEAD)*",
    "remote": rf"(?: -v| --verbose)?| get-url(?: --(?:all|push))?{_ARG}| show(?: -n{_ARG})?",
    "sparse-checkout": r" list",
    "stash": r" (?:list|show)(?: \S+)*",
    "submodule": r"(?: status(?: --recursive)?)?",
    "symbolic-ref": r"(?: -q| --quiet| --short)* [\w/]*HEAD",
    "tag": rf"{_TAG_OPTION}*(?:{_REF_FILTER}(?:{_TAG_OPTION}|{_REF_FILTER}|{_ARG})*)?",
    "worktree": r" list(?: -v| --porcelain)?",
}
