"""One port for all the workers."""

import socket
import sys


class SharedPort:
    """Workers that accept from one socket take turns badly: the first to wake takes a whole burst.

    So on Linux each gets a socket of its own, and the kernel deals the connections out. Elsewhere
    SO_REUSEPORT is missing or does not deal, and they share the one.
    """

    def __init__(self, listener: socket.socket) -> None:
        """`listener` was bound without SO_REUSEPORT, which proves that no other gateway has the port."""
        self._family, self._address = listener.family, listener.getsockname()
        self._held = listener
        if sys.platform == "linux":
            listener.close()
            self._held = self._bound()  # It never listens, and keeps the port while no worker does.

    def socket_for_a_worker(self, *, listening: bool) -> socket.socket:
        """One that is not yet `listening` is dealt nothing until its worker serves."""
        own = self._bound() if sys.platform == "linux" else self._held.dup()
        if listening:
            own.listen()
        return own

    def close(self) -> None:
        self._held.close()

    def _bound(self) -> socket.socket:
        bound = socket.socket(self._family)
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            bound.setsockopt(socket.SOL_SOCKET, option, True)
        if self._family == socket.AF_INET6:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        bound.bind(self._address)
        return bound
