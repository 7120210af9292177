"""A broker with ACLs, and a listener for each kind of TLS and SASL, right and wrong."""

import base64
import datetime
import json
import time
import uuid

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.rig.certificates import Authority
from tests.rig.kafka import Kafka, free_ports
from tests.rig.service import until
from tests.rig.topics import done

USER, PASSWORD = "ann", "s3cret pass=+"
_MODULES = "org.apache.kafka.common.security."
_LOGINS = {
    "PLAIN": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
    "SCRAM-SHA-256": "scram.ScramLoginModule required;",
    "SCRAM-SHA-512": "scram.ScramLoginModule required;",
    "OAUTHBEARER": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="b";',
}
_LISTENERS = {
    **dict.fromkeys(("TLS", "MUTUAL", "MISNAMED", "EXPIRED"), "SSL"),
    **dict.fromkeys(("SASL", "BRIEF"), "SASL_PLAINTEXT"),  # BRIEF has only PLAIN, for 2 s at a time
    "BOTH": "SASL_SSL",
    "MISLEADING": "PLAINTEXT",  # it advertises a port on which nothing listens
}


def token_for(user, seconds=3600):
    """An unsigned JSON web token, which Kafka's own validator takes."""
    claims = {"sub": user, "iat": int(time.time()) - 5, "exp": int(time.time()) + seconds}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


def as_flags(options):
    return [f"--kafka-option={key}={value}" for key, value in options.items()]


class Secured(Kafka):
    """The plain listener and USER may do anything. Others may do what they are granted."""

    def __init__(self, folder):
        self.authority, self._tokens = Authority(folder), folder
        keystore, past = self.authority.keystore, datetime.datetime(2020, 1, 1)
        settings = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER};User:client",
            "ssl.principal.mapping.rules": "RULE:^.+$/client/",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore("good"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.ca,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.misnamed.ssl.keystore.location": keystore("other", "other.test"),
            "listener.name.expired.ssl.keystore.location": keystore("old", not_after=past),
            "sasl.enabled.mechanisms": ",".join(_LOGINS),
            "listener.name.brief.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "listener.name.brief.plain.connections.max.reauth.ms": 2000,
        }
        for listener in ("sasl", "both", "brief"):
            for mechanism, login in _LOGINS.items():
                key = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
                settings[key] = _MODULES + login
        super().__init__(settings=settings, listeners=_LISTENERS)
        advertised = {name: self.addresses[name] for name in _LISTENERS}
        advertised |= {"PLAINTEXT": self.address, "MISLEADING": f"127.0.0.1:{free_ports(1)[0]}"}
        settings["advertised.listeners"] = ",".join(map("://".join, advertised.items()))

    def __enter__(self):
        super().__enter__()
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            self.set_password(USER, PASSWORD, mechanism)
        return self

    def set_password(self, user, password, mechanism=ScramMechanism.SCRAM_SHA_512):
        hashing = ScramCredentialInfo(mechanism, 4096)
        change = UserScramCredentialUpsertion(user, hashing, password.encode())
        done(self.admin.alter_user_scram_credentials([change]))

    def stranger(self, topic):
        """A new user with no rights, and the flags with which it reads this topic."""
        user = f"user-{uuid.uuid4().hex[:8]}"
        (self._tokens / user).write_text(token_for(user))
        login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER"}
        login["sasl_oauthbearer_token_file"] = self._tokens / user
        return user, ["--kafka", self.addresses["SASL"], "--topic", topic, *as_flags(login)]

    def grant(self, user, operation, kind, name):
        acl = kind, name, "literal", f"User:{user}", "*", operation, "allow"
        done(self.admin.create_acls([AclBinding(*acl)]))
        self._applied(acl, True)

    def revoke(self, user, operation, kind, name):
        acl = kind, name, "literal", f"User:{user}", "*", operation, "allow"
        done(self.admin.delete_acls([AclBindingFilter(*acl)]))
        self._applied(acl, False)

    def _applied(self, acl, present):
        until(lambda: bool(self.admin.describe_acls(AclBindingFilter(*acl)).result()) == present)
