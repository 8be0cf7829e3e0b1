"""All settings, and how flags, `GAPMEND_*` variables and `gapmend.toml` combine into them."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct, field

from gapmend.models.errors import GapmendError
from gapmend.models.network_settings import Exclusion, Kind, MethodName, NetworkSettings
from gapmend.models.secret import Secret
from gapmend.models.times import Span

DEFAULT_NETWORK = "default"
_PREFIX = "GAPMEND_"
# Kubernetes sets such variables for every service, so also for one named gapmend.
_SERVICE_LINK = re.compile(r"^\w*(_SERVICE_(HOST|PORT)|_PORT_\d+_TCP|_PORT=tcp://)")
T = TypeVar("T")


class Input(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One more input topic. `series`, `time` and the keys of `values` are dotted JSON paths."""

    topic: str
    preset: Literal["telegraf"] | None = None
    series: str | None = None
    time: str | None = None
    values: dict[str, str] = field(default_factory=dict)


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """docs/settings.md explains each key."""

    broker: str = "127.0.0.1:9092"
    topic_prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{0,150}$")] = ""
    partitions: Annotated[int, Meta(ge=1, le=1000)] = 8
    replication_factor: Annotated[int, Meta(ge=1, le=100)] | None = None
    tls: bool | None = None
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    tls_key_password: Secret | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    sasl_username: str | None = None
    sasl_password: Secret | None = None
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    data_dir: str = "gapmend-data"
    web_host: str = "127.0.0.1"
    web_port: Annotated[int, Meta(ge=0, le=65535)] = 6066
    stall_seconds: Annotated[float, Meta(gt=0)] = 120.0
    inputs: tuple[Input, ...] = ()
    defaults: NetworkSettings = field(default_factory=NetworkSettings)
    networks: dict[str, NetworkSettings] = field(default_factory=dict)

    def network(self, name: str = DEFAULT_NETWORK) -> NetworkSettings:
        return self.networks.get(name, self.defaults)


_NETWORK_KEYS = NetworkSettings.__struct_fields__
_KEYS = (*(key for key in Settings.__struct_fields__ if key != "defaults"), *_NETWORK_KEYS)
_CHOICES = {"method": get_args(MethodName), "kind": get_args(Kind)}
_LISTS = ("bounds", "missing", "exclude", "inputs", "networks")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags win over variables, and those over the file. A flag that is None was not given."""
    variables = {
        name.removeprefix(_PREFIX).lower(): text
        for name, text in os.environ.items()
        if name.startswith(_PREFIX) and text and not _SERVICE_LINK.search(f"{name}={text}")
    }
    named = variables.pop("config", None)
    _check_keys((_PREFIX + key.upper() for key in variables), [_PREFIX + k.upper() for k in _KEYS])
    overrides = {key: _read_variable(key, text) for key, text in variables.items()}
    overrides |= {key: value for key, value in flags.items() if value is not None}
    written = _read_file(config or (Path(named) if named else None)) | overrides
    _check_keys(written, _KEYS)
    for entry in _convert(written.get("inputs", []), list[dict[str, Any]], "[[inputs]]"):
        _check_keys(entry, Input.__struct_fields__)

    defaults = {key: written.pop(key) for key in _NETWORK_KEYS if key in written}
    forced = {key: value for key, value in overrides.items() if key in _NETWORK_KEYS}
    sections = _convert(written.pop("networks", {}), dict[str, dict[str, Any]], "[networks]")
    return msgspec.structs.replace(
        _convert(written, Settings),
        defaults=network_settings(defaults),
        networks={
            name: network_settings(defaults | section | forced, f"[networks.{name}]")
            for name, section in sections.items()
        },
    )


def network_settings(written: Mapping[str, Any], section: str = "") -> NetworkSettings:
    """Validate one network's keys, as written in a file or passed in Python."""
    _check_keys(written, _NETWORK_KEYS)
    plain = dict(written)
    if isinstance(plain.get("exclude"), list | tuple):
        plain["exclude"] = [_plain_exclusion(entry) for entry in plain["exclude"]]
    return _convert(plain, NetworkSettings, section)


def to_plain(settings: NetworkSettings) -> dict[str, Any]:
    """The inverse of `network_settings`, for storing."""
    plain: dict[str, Any] = msgspec.to_builtins(settings, enc_hook=str)
    return plain


def _plain_exclusion(entry: Any) -> Any:
    if isinstance(entry, str):
        return {"series": entry}
    if isinstance(entry, dict):
        _check_keys(entry, Exclusion.__struct_encode_fields__)
        return {key: at.isoformat() if isinstance(at, date) else at for key, at in entry.items()}
    return entry


def _read_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        path = Path("gapmend.toml")
        if not path.exists():
            return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise GapmendError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise GapmendError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _read_variable(key: str, text: str) -> Any:
    if key not in _LISTS:
        return text
    if key == "exclude" and text[0] not in "[{":
        return [name.strip() for name in text.split(",")]
    try:
        return tomllib.loads(f"list = {text if text[0] in '[{' else f'[{text}]'}")["list"]
    except tomllib.TOMLDecodeError:
        raise GapmendError(f"{_PREFIX}{key.upper()} is not a TOML list, like `0, 100`") from None


def _check_keys(given: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for key in given:
        if key not in known:
            nearest = get_close_matches(key, known, n=1, cutoff=0)[0]
            raise GapmendError(f"unknown setting `{key}`; did you mean `{nearest}`?")


def _convert(written: Any, shape: type[T], section: str = "") -> T:
    try:
        return msgspec.convert(written, shape, strict=False, dec_hook=_read_word)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        if choices := _CHOICES.get(path.strip(".`")):
            cause += f"; choose from {', '.join(choices)}"
        place = " ".join(filter(None, [section, re.sub(r"^\.|`$", "", path)]))
        raise GapmendError(f"bad setting{f' {place}' if place else ''}: {cause}") from None


def _read_word(shape: type, written: Any) -> Span | Secret:
    if shape is Secret:
        return Secret(written)
    return written if isinstance(written, Span) else Span.parse(written)
