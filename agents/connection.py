"""How every client reaches Kafka: one set of settings for librdkafka and for Faust."""

import logging
import re
import ssl
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from gapmend.models.errors import GapmendError
from gapmend.models.settings import Settings

if TYPE_CHECKING:
    from faust.types.auth import CredentialsT

Config = dict[str, Any]

_ANSWER_LIMIT_S = 10
_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):(\d{1,5})")


def client_config(settings: Settings) -> Config:
    """What every confluent-kafka client needs. It holds the secrets, so never log it."""
    protocol = "SSL" if _uses_tls(settings) else "PLAINTEXT"
    config: Config = {
        "bootstrap.servers": ",".join(addresses(settings)),
        "client.id": "gapmend",
        "security.protocol": f"SASL_{protocol}" if _uses_sasl(settings) else protocol,
        "ssl.ca.location": settings.tls_ca_file,
        "ssl.certificate.location": settings.tls_cert_file,
        "ssl.key.location": settings.tls_key_file or settings.tls_cert_file,
        "ssl.key.password": settings.tls_key_password and settings.tls_key_password.reveal(),
        "sasl.mechanism": settings.sasl_mechanism,
        "sasl.username": settings.sasl_username,
        "sasl.password": settings.sasl_password and settings.sasl_password.reveal(),
        # A topic that the broker made up would have the wrong retention and compaction.
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "socket.keepalive.enable": True,
        "logger": logging.getLogger("librdkafka"),
    }
    return {key: value for key, value in config.items() if value is not None}


def producer_config(settings: Settings) -> Config:
    """Ordered, without repeats, and partitioned as Java's and Faust's producers do."""
    return client_config(settings) | {"enable.idempotence": True, "partitioner": "murmur2_random"}


def consumer_config(settings: Settings, group: str) -> Config:
    """Reads only what was committed, and commits only when told. `group` gets the prefix."""
    return client_config(settings) | {
        "group.id": settings.topic_prefix + group,
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
    }


def faust_options(settings: Settings) -> Config:
    """The keyword arguments of `faust.App` that say where Kafka is and how to log in."""
    return {
        "broker": [f"kafka://{address}" for address in addresses(settings)],
        "broker_credentials": _faust_credentials(settings),
    }


def addresses(settings: Settings) -> list[str]:
    found = [part.strip().removeprefix("kafka://") for part in settings.broker.split(",")]
    matches = [_ADDRESS.fullmatch(address) for address in found]
    if not all(match and 0 < int(match[1]) < 2**16 for match in matches):
        # The value is not repeated, since it could be a URL with a password in it.
        raise GapmendError("bad setting broker: write it as HOST:PORT, or several with commas")
    return found


def check_broker(settings: Settings, patience_s: float = 0) -> AdminClient:
    """A client that Kafka has answered, or else one line on why not.

    A broker that refuses connections is waited for `patience_s`, as it may be starting.
    """
    _tls_context(settings)
    errors: list[KafkaError] = []
    config: Config = client_config(settings) | {"log_level": 0, "error_cb": errors.append}
    admin = AdminClient(config)
    start = time.monotonic()
    while True:
        with suppress(KafkaException):
            if admin.list_topics(timeout=0.3).brokers:
                return admin
        admin.poll(0.05)
        codes = {error.code() for error in errors}
        limit_s = patience_s if KafkaError._ALL_BROKERS_DOWN in codes else _ANSWER_LIMIT_S
        refused = codes & {KafkaError._AUTHENTICATION, KafkaError._SSL}
        if refused or time.monotonic() - start > max(limit_s, patience_s):
            raise GapmendError(_explain(settings, errors))


def _explain(settings: Settings, errors: list[KafkaError]) -> str:
    kafka = f"Kafka at {','.join(addresses(settings))}"
    said = {error.code() for error in errors}
    everything = " ".join(error.str() for error in errors)
    if KafkaError._AUTHENTICATION in said:
        if offered := re.search(r"supported mechanisms: ([\w,-]+)", everything):
            return f"{kafka} does not offer {settings.sasl_mechanism}, only {offered[1]}"
        if "not valid in current SASL state" in everything:
            return f"{kafka} takes no SASL login on this port; unset the `sasl_` keys"
        return (
            f"{kafka} refused the login of {settings.sasl_username!r}; "
            "check `sasl_username`, `sasl_password` and `sasl_mechanism`"
        )
    if "certificate verify failed" in everything:
        return (
            f"the certificate of {kafka} is not trusted, or not for that host name; "
            "check `tls_ca_file` and `broker`"
        )
    if re.search("certificate required|bad certificate|unknown ca|certificate unknown", everything):
        return f"{kafka} wants a client certificate that it trusts; check `tls_cert_file`"
    if KafkaError._RESOLVE in said:
        return f"cannot reach {kafka}: unknown host; check `broker`"
    if "Connection refused" in everything:
        return f"cannot reach {kafka}: connection refused; run `gapmend broker`, or set --broker"
    if KafkaError._SSL in said or "Disconnected" in everything:
        protocol = client_config(settings)["security.protocol"]
        return f"{kafka} hung up on {protocol}; check the port, `tls` and `sasl_mechanism`"
    return f"cannot reach {kafka}: no answer; check `broker`, `tls` and `sasl_mechanism`"


def _uses_sasl(settings: Settings) -> bool:
    keys = ("sasl_mechanism", "sasl_username", "sasl_password")
    unset = [f"`{key}`" for key in keys if getattr(settings, key) is None]
    if 0 < len(unset) < len(keys):
        raise GapmendError(f"a SASL login also needs {' and '.join(unset)}")
    return not unset


def _uses_tls(settings: Settings) -> bool:
    """A password travels in the clear only where `tls = false` says so."""
    has_files = bool(settings.tls_ca_file or settings.tls_cert_file)
    if settings.tls is False and has_files:
        raise GapmendError("`tls` is false, but a TLS file is set; remove one or the other")
    if (settings.tls_key_file or settings.tls_key_password) and not settings.tls_cert_file:
        raise GapmendError("a TLS key also needs `tls_cert_file`")
    return has_files or _uses_sasl(settings) if settings.tls is None else settings.tls


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not _uses_tls(settings):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
    except OSError:
        raise GapmendError(
            f"bad setting tls_ca_file: {settings.tls_ca_file} is not a readable PEM certificate"
        ) from None
    if settings.tls_cert_file:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        password = settings.tls_key_password.reveal() if settings.tls_key_password else ""
        try:
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password)
        except OSError:
            raise GapmendError(
                f"cannot load {settings.tls_cert_file} with its key; "
                "check `tls_cert_file`, `tls_key_file` and `tls_key_password`"
            ) from None
    return context


def _faust_credentials(settings: Settings) -> "CredentialsT | None":
    from faust.auth import SASLCredentials, SSLCredentials

    context = _tls_context(settings)
    if _uses_sasl(settings) and settings.sasl_password:
        return SASLCredentials(
            username=settings.sasl_username,
            password=settings.sasl_password.reveal(),
            ssl_context=context,
            mechanism=settings.sasl_mechanism,
        )
    return SSLCredentials(context) if context else None
