"""A listener with TLS and SASL in front of the mock cluster, which has neither.

TLS is OpenSSL's. The SASL side follows RFC 4616, 5802 and 7628, and shares no code with a client.
"""

import base64
import hashlib
import hmac
import socket
import ssl
import struct
from contextlib import suppress

import trustme

from tests.rig.loopback import Loopback
from tests.rig.protocol import receive, send

USER, PASSWORD, TOKEN = "ann", "s3cret pass=+", "t0ken.abc"
_METADATA, _HANDSHAKE, _VERSIONS, _AUTHENTICATE = 3, 17, 18, 36
_UNSUPPORTED_MECHANISM, _ILLEGAL_STATE, _FAILED = 33, 34, 58


class Authority:
    """A CA and a client's certificate, as PEM files in a folder."""

    def __init__(self, folder):
        self._ca = trustme.CA()
        self.ca, self.cert, self.key = (str(folder / name) for name in ("ca", "cert", "key"))
        client = self._ca.issue_cert("client.test")
        self._ca.cert_pem.write_to_path(self.ca)
        client.cert_chain_pems[0].write_to_path(self.cert)
        client.private_key_pem.write_to_path(self.key)

    def server(self, name="127.0.0.1", mutual=False, **validity):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(name, **validity).configure_cert(context)
        if mutual:
            self._ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


class SecureListener(Loopback):
    """It advertises itself, or the port `advertised`. `logins` has each login's first message."""

    def __init__(self, broker, tls=None, mechanism=None, advertised=None):
        self._behind = "127.0.0.1", int(broker.address.rpartition(":")[2])
        self._tls, self._mechanism, self.logins = tls, mechanism, []
        super().__init__(self._serve)
        self._advertised = advertised or self.port

    def _serve(self, client, *_):
        with suppress(OSError, EOFError), socket.create_connection(self._behind) as broker:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not self._tls:
                self._relay(client, broker)
                return
            with self._tls.wrap_socket(client, True, do_handshake_on_connect=False) as secure:
                try:
                    secure.do_handshake()
                except ssl.SSLError:
                    # Closing on unread bytes would reset the connection, and lose the alert.
                    secure.shutdown(socket.SHUT_WR)
                    while secure.recv(4096):
                        pass
                    return
                self._relay(secure, broker)

    def _relay(self, client, broker):
        admitted, exchange = not self._mechanism, None
        while True:
            request = receive(client)
            key, version, correlation, name_length = struct.unpack_from(">hh4sh", request)
            body = request[10 + name_length :]
            if key == _HANDSHAKE:
                offered = (self._mechanism or "").encode()
                wrong = _UNSUPPORTED_MECHANISM if offered else _ILLEGAL_STATE
                error = 0 if body[2:] == offered else wrong
                reply = correlation + struct.pack(">hih", error, 1, len(offered)) + offered
                exchange = self._exchange()
                next(exchange)
            elif key == _AUTHENTICATE:
                error, message, said = 0, b"", b""
                try:
                    said, admitted = exchange.send(body[4:])
                except StopIteration:
                    error, message = _FAILED, f"not {PASSWORD} or {TOKEN}".encode()  # a bad habit
                reply = correlation + struct.pack(">hh", error, len(message)) + message
                reply += struct.pack(">i", len(said)) + said + bytes(8 * version)
            elif admitted or key == _VERSIONS:
                send(broker, request)
                reply = self._amended(key, receive(broker))
            else:
                return
            send(client, reply)

    def _amended(self, key, reply):
        if key == _METADATA:
            ports = self._behind[1], self._advertised
            return reply.replace(*(b"127.0.0.1" + struct.pack(">i", port) for port in ports))
        if key == _VERSIONS and reply[4:6] == b"\0\0":
            count = struct.unpack_from(">i", reply, 6)[0]
            sasl = struct.pack(">i6h", count + 2, _HANDSHAKE, 0, 1, _AUTHENTICATE, 0, 1)
            return reply[:6] + sasl + reply[10:]
        return reply

    def _exchange(self):
        """Is sent the client's messages, yields (answer, admitted), and returns to refuse."""
        first = yield
        self.logins.append(first)
        if self._mechanism == "PLAIN":
            if first.decode().split("\0")[1:] == [USER, PASSWORD]:
                yield b"", True
        elif self._mechanism == "OAUTHBEARER":
            good = f"auth=Bearer {TOKEN}" in first.decode().split("\1")
            yield (b"", True) if good else (b'{"status":"invalid_token"}', False)
        else:
            yield from _scram(first, "sha" + self._mechanism[-3:])


def _scram(first, digest):
    bare = first.removeprefix(b"n,,")
    said = dict(part.split(b"=", 1) for part in bare.split(b","))
    challenge = b"r=%bserver,s=%b,i=4096" % (said[b"r"], base64.b64encode(b"salt"))
    final, _, proof = (yield challenge, False).rpartition(b",p=")
    transcript = b",".join([bare, challenge, final])
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", 4096)
    client_key, server_key = (
        hmac.digest(salted, k, digest) for k in (b"Client Key", b"Server Key")
    )
    signature = hmac.digest(hashlib.new(digest, client_key).digest(), transcript, digest)
    expected = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    if said[b"n"] == USER.encode() and base64.b64decode(proof) == expected:
        yield b"v=" + base64.b64encode(hmac.digest(server_key, transcript, digest)), True
