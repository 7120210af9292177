"""A stand-in server on a free loopback port."""

import socketserver
import threading


class Loopback:
    """Serves each connection on a thread, by `handle(client, address, server)`, until stopped."""

    def __init__(self, handle, tls=None):
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle)
        self._server.daemon_threads = True
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.host, self.port = self._server.server_address
        self.address = f"{self.host}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
