"""What Windows lacks and what Wine breaks, as marks. A test is skipped on a platform for no other reason."""

import sys

import pytest

WINDOWS = sys.platform == "win32"

if WINDOWS:
    import ctypes

WINE = WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")


def windows_lacks(feature):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows lacks {feature}")


def wine_breaks(feature):
    return pytest.mark.skipif(WINE, reason=f"Wine breaks {feature}")


needs_signals = windows_lacks("POSIX signals")
needs_modes = windows_lacks("POSIX file modes")
needs_fifos = windows_lacks("named pipes in folders")
needs_pty = windows_lacks("POSIX terminals")
needs_sh = windows_lacks("a POSIX shell")
needs_symlinks = wine_breaks("symbolic links")
