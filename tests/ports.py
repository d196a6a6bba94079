import contextlib
import gc
import socket


def open_ports():
    """The local ports of this process's sockets. Wine cannot tell psutil which process has a socket."""
    ports = set()
    for each in gc.get_objects():
        if type(each) is socket.socket and each.family == socket.AF_INET:
            with contextlib.suppress(OSError):  # it is closed
                ports.add(each.getsockname()[1])
    return ports
