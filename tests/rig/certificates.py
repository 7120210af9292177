"""A private certificate authority."""

import ssl

import trustme
from cryptography.hazmat.primitives import serialization


class Authority:
    """A CA and a client's certificate, as PEM files in a folder."""

    def __init__(self, folder):
        self._ca, self._folder = trustme.CA(), folder
        self.ca, self.cert, self.key = (str(folder / name) for name in ("ca", "cert", "key"))
        client = self._ca.issue_cert("client.test")
        self._ca.cert_pem.write_to_path(self.ca)
        client.cert_chain_pems[0].write_to_path(self.cert)
        client.private_key_pem.write_to_path(self.key)

    def server(self, name="127.0.0.1"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(name).configure_cert(context)
        return context

    def keystore(self, file, name="127.0.0.1", **validity):
        """The path of a server's key and certificate, in the one PEM file that Kafka wants."""
        issued = self._ca.issue_cert(name, **validity)
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        pem = key.private_bytes(*pkcs8, serialization.NoEncryption())
        (self._folder / file).write_bytes(pem + issued.cert_chain_pems[0].bytes())
        return self._folder / file
