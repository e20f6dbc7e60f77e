"""How to reach a Kafka cluster. No client library is imported until one is opened."""

import re
import ssl
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from samehand.connectors.sources.base import Secret
from samehand.models.errors import UserError

_ADDRESS = re.compile(r"(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")


class Cluster(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A cluster's brokers, and the TLS and SASL settings for them."""

    broker: str = ""
    tls: bool = False
    ca_file: str = ""
    certificate_file: str = ""
    key_file: str = ""
    key_password: Secret = Secret("")
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str = ""
    password: Secret = Secret("")
    session_seconds: Annotated[float, Meta(ge=1, le=300)] = 20.0  # until a silent member is dropped

    def __post_init__(self) -> None:
        for server in self._given:
            match = _ADDRESS.fullmatch(server)
            if not match or int(match[1] or 0) > 65_535:
                # The value is left out, since a URL may hold a password.
                raise ValueError("`broker` must be HOST:PORT, or several with commas between")
        credentials = (self.sasl, self.username, self.password.reveal())
        if any(credentials) and not all(credentials):
            raise ValueError("`sasl`, `username` and `password` go together")
        if self.key_file and not self.certificate_file:
            raise ValueError("`key_file` needs `certificate_file`")

    @property
    def _given(self) -> list[str]:
        return self.broker.replace(",", " ").split()

    @property
    def servers(self) -> list[str]:
        """Each broker as HOST:PORT."""
        return [s if re.search(r":\d+$", s) else f"{s}:9092" for s in self._given]

    def ssl_context(self) -> ssl.SSLContext | None:
        """Returns the TLS context, if `tls` or a certificate is set. It checks the broker."""
        if not (self.tls or self.ca_file or self.certificate_file):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file or None)
        except OSError as error:
            raise UserError(f"cannot use ca_file {self.ca_file}: {error}") from None
        if self.certificate_file:
            try:
                context.load_cert_chain(
                    self.certificate_file, self.key_file or None, self.key_password.reveal
                )
            except OSError as error:
                raise UserError(
                    f"cannot use certificate_file {self.certificate_file}: {error};"
                    " check it, key_file and key_password"
                ) from None
        return context

    def client_options(self) -> dict[str, Any]:
        """Returns the keyword arguments that kafka-python and aiokafka both take."""
        context = self.ssl_context()
        options = {
            "bootstrap_servers": self.servers,
            "client_id": "samehand",
            "security_protocol": ("SASL_" if self.sasl else "")
            + ("SSL" if context else "PLAINTEXT"),
            "ssl_context": context,
        }
        if self.sasl:
            options["sasl_mechanism"] = self.sasl
            options["sasl_plain_username"] = self.username
            options["sasl_plain_password"] = self.password.reveal()
        return options
