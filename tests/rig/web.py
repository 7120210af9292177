"""A JSON service on loopback, for stand-ins of the schema registry and of a token endpoint."""

import base64
import json
from http.server import BaseHTTPRequestHandler

from tests.rig.loopback import Loopback


class JsonService(Loopback):
    """`answer(path, login, body)` gives a status and a document. `asked` lists the paths."""

    def __init__(self, answer, tls=None):
        self.asked = asked = []

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                asked.append(self.path)
                login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, document = answer(self.path, login, body)
                if status is None:
                    return
                reply = json.dumps(document).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(reply)))
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST = serve  # noqa: N815

            def log_message(self, *_):
                pass

        super().__init__(Handler, tls)
        self.url = f"http{'s' if tls else ''}://{self.address}"
