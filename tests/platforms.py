"""What differs on Windows. A test is skipped there only by one of these marks, which name what is missing."""

import sys
from pathlib import Path

import pytest

WINDOWS = sys.platform == "win32"
HOME_VARIABLE = "USERPROFILE" if WINDOWS else "HOME"

if WINDOWS:
    import ctypes

WINE = WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
OTHER_LOOP = "asyncio" if WINE else "trio"  # for a test that needs a second event loop of any kind


def windows_lacks(feature):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows lacks {feature}")


def wine_breaks(feature):
    return pytest.mark.skipif(WINE, reason=f"Wine breaks {feature}")


needs_signals = windows_lacks("POSIX signals")
needs_modes = windows_lacks("POSIX file modes")
needs_fifos = windows_lacks("named pipes in folders")
needs_fork = windows_lacks("fork")
needs_pty = windows_lacks("POSIX terminals")
needs_sh = windows_lacks("a POSIX shell")
needs_launcher = windows_lacks("teamster's launchers")
needs_mcp_cwd = windows_lacks("the `cwd` of a local MCP server")
needs_symlinks = wine_breaks("symbolic links")
needs_bytes_in_names = pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes any bytes as a file's name")
needs_trio = wine_breaks("trio, which asks a socket for its base handle")
needs_gits_shell = pytest.mark.skipif(WINE, reason="Wine lacks the shell that git runs for hooks and local URLs")
# Wine is slow to start a process, so there a test that starts git very often runs only with --stress.
slow_in_wine = pytest.mark.stress if WINE else lambda test: test
needs_any_names = windows_lacks("file names with quotes or control characters")

NPM_SHIM = """@ECHO off
GOTO start
:find_dp0
SET dp0=%~dp0
EXIT /b
:start
SETLOCAL
CALL :find_dp0

IF EXIST "%dp0%\\{runner}.exe" (
  SET "_prog=%dp0%\\{runner}.exe"
) ELSE (
  SET "_prog={runner}"
  SET PATHEXT=%PATHEXT:;.JS;=;%
)

endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%" {flags} "%dp0%\\{target}" %*
"""


def full_path(path):
    """A POSIX path from the root as this system has it. Windows gets a drive and backslashes."""
    return str(Path("C:" if WINDOWS else "", path))


def python_program(path, source):
    """Makes a program that runs `source` as one process, with no packages, and returns its path."""
    (script := path.with_name(f"{path.name}.py")).write_text(source, encoding="utf-8")
    if WINDOWS:  # where a virtual environment's Python starts the real one as a child
        path = path.with_name(f"{path.name}.cmd")
        text = NPM_SHIM.format(runner=sys._base_executable, flags="-S -X utf8", target=script.name)
    else:
        text = f'#!/bin/sh\nexec "{sys.executable}" -S "{script}" "$@"\n'
    path.write_text(text, encoding="utf-8")
    path.chmod(0o755)
    return path
