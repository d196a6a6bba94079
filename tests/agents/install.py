"""Install the agent CLIs pinned in fixtures/agents.toml, and their Node, into .agents-cache/.

python -m tests.agents.install [all | ID ...]
"""

import contextlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = (ROOT / ".agents-cache").resolve()  # checkouts may share it by a link
BIN = CACHE / "bin"
PINS = tomllib.loads((ROOT / "fixtures" / "agents.toml").read_text(encoding="utf-8"))
HARBOR = CACHE / f"harbor-{PINS['harbor']}" / "packages"
NODE_TOOLS = CACHE / f"tools-{'-'.join(PINS['tools'].values())}" / "node_modules"

OLDEST_NODE = (22, 19)
STAMP = ".installed"
NPM_MACHINES = {"x86_64": "x64", "aarch64": "arm64"}

# In a test an agent lives for a few seconds, which is too short for optimised code or collected garbage to pay off.
NODE_FLAGS = (
    *("--no-opt", "--no-maglev", "--no-wasm-tier-up", "--no-wasm-dynamic-tiering"),
    *("--min-semi-space-size=64", "--max-semi-space-size=64", "--initial-old-space-size=1024"),
)
BUN_VARIABLES = (
    *("BUN_JSC_useFTLJIT=0", "BUN_JSC_thresholdForOptimizeAfterWarmUp=10000"),
    *("BUN_JSC_thresholdForJITAfterWarmUp=2000", "BUN_JSC_useConcurrentGC=0", f"BUN_JSC_gcMaxHeapSize={512 << 20}"),
    *("BUN_GC_TIMER_DISABLE=1", "BUN_JSC_numberOfGCMarkers=1", f"BUN_JSC_largeHeapSize={512 << 20}"),
    # Huge pages that are never given back spare it five of every six page faults.
    *("MIMALLOC_ALLOW_THP=1", "MIMALLOC_ALLOW_LARGE_OS_PAGES=1", "MIMALLOC_PURGE_DELAY=-1"),
)
PYTHON_START_UP = Path(__file__).with_name("start_up.py")


class InstallFailed(Exception):
    """A pinned program could not be installed."""


def pinned_ids():
    return list(PINS["agents"])


@contextlib.contextmanager
def locked(name=".lock"):
    """Two test runs may start at once."""
    import fcntl  # Windows has none, and installs nothing

    CACHE.mkdir(exist_ok=True)
    with (CACHE / name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def ensure_installed(ids):
    """Install whichever of these agents is missing, and return each one's executable in `BIN`."""
    ids = list(ids)
    if unknown := [agent for agent in ids if agent not in PINS["agents"]]:
        raise InstallFailed(f"no pin for {', '.join(unknown)}; the pinned agents are {', '.join(pinned_ids())}")
    BIN.mkdir(parents=True, exist_ok=True)
    with locked():
        node = _node()
        _link("node", node)
        from_npm(NODE_TOOLS.parent, [f"{package}@{version}" for package, version in PINS["tools"].items()], node)
        return {agent: _agent(agent, PINS["agents"][agent], node) for agent in ids}


def ensure_unpacked(ids):
    """Start the agents that unpack themselves at their first run, since a sandbox would not let them write here."""
    for agent in ids:
        pin = PINS["agents"][agent]
        if "unpacks_into" in pin and not (CACHE / f"{agent}-{pin['version']}" / "unpacked").exists():
            with tempfile.TemporaryDirectory() as home:
                run([BIN / agent, "--version"], {"HOME": home, "PATH": os.defpath})


def ensure_harbor():
    """Harbor asks for Python 3.12 and many packages, but its validator of trajectories needs only our pydantic."""
    folder = HARBOR.parent
    with locked():
        if not (folder / STAMP).exists():
            flags = ["--no-deps", "--ignore-requires-python", "--no-compile", "--target", HARBOR]
            pip = [folder / "bin" / "python", "-m", "pip", "install", *flags, f"harbor=={PINS['harbor']}"]
            _install(folder, [sys.executable, "-m", "venv", folder], then=pip)


def _node():
    folder = CACHE / f"node-{PINS['node']}"
    return folder / "bin" / "node" if from_conda(folder, f"nodejs={PINS['node']}") else _node_on_path()


def from_conda(folder, package, *flags):
    """Install conda-forge's `package` into `folder`, unless it is there. False if there is nothing to do it with."""
    if not (folder / STAMP).exists():
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if conda is None:
            return False
        channel = ["--override-channels", "-c", "conda-forge"]
        _install(folder, [conda, "create", "-y", "-p", folder, *channel, *flags, package])
    return True


def _node_on_path():
    found = "none is on PATH"
    if node := shutil.which("node"):
        version = run([node, "--version"]).strip()
        if tuple(map(int, version.removeprefix("v").split(".")[:2])) >= OLDEST_NODE:
            return Path(node).resolve()
        found = f"{node} is {version}"
    raise InstallFailed(
        f"the agents need Node {'.'.join(map(str, OLDEST_NODE))} or later, and {found}. "
        "Put a newer Node on PATH, or micromamba, mamba or conda, with which the pinned one is installed."
    )


def from_npm(folder, packages, node):
    """Install npm's `packages` into `folder`, unless they are there."""
    if not (folder / STAMP).exists():
        flags = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund", "--prefix", folder]
        path = f"{node.parent}{os.pathsep}{os.environ['PATH']}"
        _install(folder, ["npm", "install", *flags, *packages], os.environ | {"PATH": path})


def _agent(agent, pin, node):
    if "pypi" in pin:
        return _python_agent(agent, pin)
    native = "binary_package" in pin
    package = pin["binary_package"].format(platform=_npm_platform()) if native else pin["npm"]
    folder = CACHE / f"{agent}-{pin['version']}"
    from_npm(folder, [f"{package}@{pin['version']}"], node)
    executable = folder / "node_modules" / package / pin["executable"]
    if pin.get("brotli") and not executable.exists():
        _unpack(executable, node)
    if not executable.is_file():
        raise InstallFailed(f"{package}@{pin['version']} has no {pin['executable']}")
    if variable := pin.get("unpacks_into"):
        return _launcher(agent, ["env", f"{variable}={folder / 'unpacked'}", executable])
    if pin.get("bun"):
        return _launcher(agent, ["env", *BUN_VARIABLES, executable])
    if native:
        return _link(agent, executable)
    return _launcher(agent, [node, *NODE_FLAGS, *pin.get("node_flags", ()), executable])


def _python_agent(agent, pin):
    folder = CACHE / f"{agent}-{pin['version']}"
    if not (folder / STAMP).exists():
        pip = [folder / "bin" / "python", "-m", "pip", "install", f"{pin['pypi']}=={pin['version']}"]
        _install(folder, [_python(pin["python"]), "-m", "venv", folder], then=pip)
    [packages] = folder.glob("lib/python*/site-packages")
    _write(packages / PYTHON_START_UP.name, PYTHON_START_UP.read_text(encoding="utf-8"))
    _write(packages / "start_up.pth", f"import {PYTHON_START_UP.stem}\n")
    executable = folder / pin["executable"]
    _link(executable.name, executable)  # the name by which it is found on PATH
    return _link(agent, executable)


def _python(oldest):
    """conda-forge's comes first: it is an optimised build, which ours may not be."""
    folder = CACHE / f"python-{oldest}"
    if from_conda(folder, f"python={oldest}"):
        return folder / "bin" / "python"
    if sys.version_info >= tuple(map(int, oldest.split("."))):
        return sys.executable
    if found := shutil.which(f"python{oldest}"):
        return found
    raise InstallFailed(f"an agent needs Python {oldest}. Put python{oldest} on PATH, or micromamba, mamba or conda.")


def _unpack(executable, node):
    """Once, here. The package's own launcher would unpack it into every scratch home."""
    draft = executable.with_suffix(".draft")
    script = "fs.writeFileSync(process.argv[2], zlib.brotliDecompressSync(fs.readFileSync(process.argv[1])))"
    run([node, "-e", script, f"{executable}.br", draft])
    draft.chmod(0o755)
    draft.replace(executable)


def _npm_platform():
    machine = platform.machine()
    return f"{sys.platform}-{NPM_MACHINES.get(machine, machine)}"


def _install(folder, command, env=None, then=None):
    print(f"installing {folder.name}", file=sys.stderr)
    # Without a stamp, whatever is there was left by an install that did not finish.
    shutil.rmtree(folder, ignore_errors=True)
    run(command, env)
    if then:
        run(then, env)
    (folder / STAMP).touch()


def run(command, env=None):
    line = shlex.join(map(str, command))
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        raise InstallFailed(f"could not run {line}: {error}") from error
    if done.returncode:
        raise InstallFailed(f"{line} exited with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def _link(name, target):
    draft = CACHE / ".draft"
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    return draft.replace(BIN / name)


def _launcher(name, command):
    """A script rather than a link, so that the agent gets our Node whatever PATH holds."""
    # Each test gives the agent a new home, so without a shared cache Node would compile it every time.
    cache = f"export NODE_COMPILE_CACHE={shlex.quote(str(CACHE / 'compiled'))}"
    return _write(BIN / name, f'#!/bin/sh\n{cache}\nexec {shlex.join(map(str, command))} "$@"\n', 0o755)


def _write(path, text, mode=0o644):
    """In one step, since another run's agent may be reading the file."""
    draft = CACHE / ".draft"
    draft.unlink(missing_ok=True)
    draft.write_text(text, encoding="utf-8")
    draft.chmod(mode)
    return draft.replace(path)


def main(arguments):
    ids = [agent for argument in arguments for agent in argument.split(",")]
    try:
        installed = ensure_installed(pinned_ids() if ids in ([], ["all"]) else ids)
        ensure_harbor()
    except InstallFailed as error:
        sys.exit(str(error))
    for agent, path in installed.items():
        print(agent, path)


if __name__ == "__main__":
    main(sys.argv[1:])
