"""The recipe in deploy/nginx, with real nginx on loopback. Only its paths and ports are changed."""

import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

from tests.rig.prometheus import ROOT, program
from tests.rig.service import free_port, until

RECIPE = ROOT / "deploy/nginx"


class Nginx(ExitStack):
    def __init__(self, folder, url, token, *script_flags):
        super().__init__()
        self._folder, self._port, backend = folder, free_port(), free_port()
        self.list, self.errors = folder / "crowdgauge-flagged.conf", folder / "script.log"
        site = re.sub(r"/(etc|var/log)/nginx", str(folder), (RECIPE / "site.conf").read_text())
        site = site.replace("listen 80", f"listen 127.0.0.1:{self._port}")
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        (folder / "nginx.conf").write_text(
            f"daemon off; pid {folder}/nginx.pid; events {{}} http {{ access_log off;\n"
            + "".join(f"{kind}_temp_path {folder}/{kind};\n" for kind in kinds)
            + site.replace(":8080", f":{backend}")
            + f"server {{ listen 127.0.0.1:{backend}; return 200; }} }}"
        )
        (folder / "token").write_text(token)
        self._command = [
            program("nginx"),
            "-e",
            f"{folder}/error.log",
            "-c",
            f"{folder}/nginx.conf",
        ]
        self._script = [
            *(
                sys.executable,
                "-I",
                "-S",
                RECIPE / "block_flagged.py",
                f"--url={url}",
                "--every=0.1",
            ),
            *(f"--token-file={folder / 'token'}", f"--output={self.list}", *script_flags),
            f"--reload={shlex.join(self._command)} -s reload",
        ]

    def start(self):
        """Start nginx on the first list that is fetched, once the script has failed to reload it.

        After a reload the old worker answers a little longer, so it must have that list too.
        """
        self._run(self._script, stderr=self.enter_context(self.errors.open("w")))
        until(self.errors.read_text)
        self._run(self._command)
        until(lambda: self.status(b"probe"))

    def status(self, key=b"-", source="127.0.0.1"):
        """The status of a request with this API key, from this loopback address."""
        with (
            suppress(ConnectionError, IndexError),
            socket.create_connection(("127.0.0.1", self._port), 10, (source, 0)) as client,
        ):
            client.sendall(b"GET /export HTTP/1.0\r\nX-Api-Key: %b\r\n\r\n" % key)
            return int(client.recv(100).split()[1])
        return None

    def _run(self, command, **options):
        process = subprocess.Popen(command, **options)
        self.callback(process.wait)
        self.callback(process.terminate)
