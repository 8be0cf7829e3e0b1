"""TLS and SASL against a real broker, with certificates made here."""

import asyncio
from urllib.request import urlopen

import pytest
import trustme
from aiokafka import AIOKafkaClient
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization as pem
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth
from msgspec.structs import replace

from gapmend.agents.connection import check_broker, faust_options
from gapmend.broker.local import LocalBroker
from gapmend.broker.processes import LOOPBACK, free_port
from gapmend.models.errors import GapmendError
from gapmend.models.secret import Secret
from gapmend.models.settings import Settings
from tests.kafka.commands import eventually, invoke, records, run, spawn

PASSWORD = "open-sesame"
MODULE = "org.apache.kafka.common.security.{} required {};"


def pkcs8(certificate, encryption):
    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    server, client = authority.issue_cert(LOOPBACK), authority.issue_cert("client.test")
    files = {
        "ca.pem": authority.cert_pem.bytes(),
        "other-ca.pem": trustme.CA().cert_pem.bytes(),
        "server.pem": pkcs8(server, pem.NoEncryption()) + server.cert_chain_pems[0].bytes(),
        "client.pem": client.cert_chain_pems[0].bytes(),
        "client.key": pkcs8(client, pem.BestAvailableEncryption(PASSWORD.encode())),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def addresses(folder):
    ports = {protocol: free_port() for protocol in ("SASL_SSL", "SSL")}
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": MODULE.format(
            "plain.PlainLoginModule", f'user_ada="{PASSWORD}"'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": MODULE.format(
            "scram.ScramLoginModule", ""
        ),
    }
    broker = LocalBroker(folder / "kafka", properties=properties, listeners=ports).start()
    admin = check_broker(Settings(broker=broker.address))
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    user = UserScramCredentialUpsertion("ada", scram, PASSWORD.encode())
    admin.alter_user_scram_credentials([user])["ada"].result()
    yield {"PLAINTEXT": broker.address} | {name: f"{LOOPBACK}:{at}" for name, at in ports.items()}
    broker.kill()


@pytest.fixture
def login(addresses, folder, prefix, tmp_path):
    return Settings(
        broker=addresses["SASL_SSL"],
        topic_prefix=prefix,
        partitions=1,
        data_dir=str(tmp_path / "data"),
        web_port=free_port(),
        tls_ca_file=str(folder / "ca.pem"),
        sasl_mechanism="SCRAM-SHA-512",
        sasl_username="ada",
        sasl_password=Secret(PASSWORD),
    )


def test_every_command_works_over_sasl_ssl_and_none_shows_the_password(login, tmp_path):
    table, log = tmp_path / "table.csv", tmp_path / "worker.log"
    rows = [f"2025-01-01T{h:02}:00:00Z,{h % 7},{'' if h == 20 else h % 7 + 1}" for h in range(24)]
    table.write_text("\n".join(["time,A,B", *rows]))
    worker = spawn(replace(login, log_level="debug"), log, "worker")
    try:
        results = [invoke(login, "send", table)]
        eventually(lambda: "Ready" in log.read_text() or not worker.running)
        eventually(lambda: len(records(login, "imputations")) == 2 or not worker.running)
        pages = ["", "readyz", "metrics", "api/networks", "api/gaps"]
        shown = [urlopen(f"http://{LOOPBACK}:{login.web_port}/{page}").read() for page in pages]
        results += [invoke(login, "tail", "imputations", "--exit"), invoke(login, "resend")]
        results += [invoke(login, "reset", "default")]
    finally:
        worker.stop()
    assert [result.exit_code for result in results] == [0, 0, 0, 0]
    assert '"status":"final"' in results[1].output
    texts = [log.read_text(), *map(bytes.decode, shown), *(result.output for result in results)]
    assert not any(PASSWORD in text for text in texts)
    # The log's own scrubbing would leave stars, so their absence shows that no library tried.
    assert "***" not in texts[0]
    stored = [path for path in (tmp_path / "data").rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in stored)


def assert_both_clients_connect(settings):
    async def brokers_seen_by_aiokafka():
        auth = credentials_to_aiokafka_auth(faust_options(settings)["broker_credentials"])
        client = AIOKafkaClient(bootstrap_servers=settings.broker, **auth)
        await client.bootstrap()
        await client.close()
        return client.cluster.brokers()

    assert check_broker(settings).list_topics().brokers
    assert asyncio.run(brokers_seen_by_aiokafka())


def test_a_plain_login_is_accepted(login):
    assert_both_clients_connect(replace(login, sasl_mechanism="PLAIN"))


def test_a_client_certificate_is_accepted_and_its_absence_named(addresses, folder):
    anonymous = Settings(broker=addresses["SSL"], tls_ca_file=str(folder / "ca.pem"))
    with pytest.raises(GapmendError, match="`tls_cert_file`"):
        check_broker(anonymous)
    known = replace(
        anonymous,
        tls_cert_file=str(folder / "client.pem"),
        tls_key_file=str(folder / "client.key"),
        tls_key_password=Secret(PASSWORD),
    )
    assert_both_clients_connect(known)


@pytest.mark.parametrize(
    ("mechanism", "command"), [("PLAIN", ["tail", "gaps"]), ("SCRAM-SHA-512", ["worker"])]
)
def test_a_wrong_password_is_one_clear_line(login, mechanism, command):
    wrong = replace(login, sasl_mechanism=mechanism, sasl_password=Secret("shut-sesame"))
    result = run(wrong, *command)
    assert result.returncode == 1
    (line,) = (result.stdout + result.stderr).splitlines()
    assert "refused the login of 'ada'; check `sasl_username`, `sasl_password`" in line
    assert "sesame" not in line


def test_other_mistakes_are_named(login, addresses, folder):
    no_login = {"sasl_mechanism": None, "sasl_username": None, "sasl_password": None}
    mistakes = [
        ({"tls_ca_file": str(folder / "other-ca.pem")}, "not trusted"),
        ({"broker": login.broker.replace(LOOPBACK, "localhost")}, "not for that host name"),
        ({"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer SCRAM-SHA-256, only "),
        (no_login, "`sasl_mechanism`"),
        (no_login | {"tls_ca_file": None}, "`tls`"),
        ({"broker": addresses["PLAINTEXT"]}, "`tls`"),
        ({"broker": addresses["PLAINTEXT"], "tls": False, "tls_ca_file": None}, "takes no SASL"),
    ]
    for change, message in mistakes:
        with pytest.raises(GapmendError, match=message):
            check_broker(replace(login, **change))
