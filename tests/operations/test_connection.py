import pytest

from gapmend.agents.connection import check_broker, client_config, faust_options
from gapmend.models.errors import GapmendError
from gapmend.models.settings import load_settings

LOGIN = {"sasl_mechanism": "PLAIN", "sasl_username": "ada", "sasl_password": "sesame"}


@pytest.mark.parametrize(
    ("keys", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"tls": True}, "SSL"),
        (LOGIN, "SASL_SSL"),
        (LOGIN | {"tls": False}, "SASL_PLAINTEXT"),
    ],
)
def test_both_clients_agree_and_a_login_is_encrypted_unless_told_otherwise(keys, protocol):
    settings = load_settings(**keys)
    credentials = faust_options(settings)["broker_credentials"]
    assert client_config(settings)["security.protocol"] == protocol
    assert (credentials.protocol.value if credentials else "PLAINTEXT") == protocol
    assert "sesame" not in f"{settings} {settings!r} {credentials!r}"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"broker": "127.0.0.1"}, "HOST:PORT"),
        ({"broker": "127.0.0.1:99999"}, "HOST:PORT"),
        ({"broker": "sasl://ada:sesame@127.0.0.1:1"}, "HOST:PORT"),
        ({"sasl_password": "sesame"}, "needs `sasl_mechanism` and `sasl_username`"),
        ({"sasl_password": ["sesame"]}, "sasl_password: expected text"),
        ({"tls_ca_file": "absent.pem"}, "absent.pem is not a readable PEM"),
        ({"tls_cert_file": "absent.pem", "tls_key_password": "sesame"}, "cannot load absent.pem"),
        ({"tls_key_password": "sesame"}, "needs `tls_cert_file`"),
        ({"tls": False, "tls_ca_file": "ca.pem"}, "`tls` is false"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(keys, message):
    with pytest.raises(GapmendError, match=message) as raised:
        check_broker(load_settings(**keys))
    assert "sesame" not in str(raised.value)
