from datetime import timedelta

import pytest

from gapmend.models.errors import GapmendError
from gapmend.models.settings import load_settings, network_settings, to_plain
from gapmend.models.times import DAY_MS, Span, format_time, parse_time


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return (tmp_path / "gapmend.toml").write_text


def test_flags_win_over_variables_and_those_over_the_file(written, monkeypatch):
    written('top = 1\nwindow = "2d"\ngrace = 3\n[networks.rain]\nkind = "precipitation"\ntop = 2')
    monkeypatch.setenv("GAPMEND_WINDOW", "3d")
    monkeypatch.setenv("GAPMEND_GRACE", "4")
    settings = load_settings(grace="1h", top=None)
    rain, other = settings.network("rain"), settings.network("other")
    assert (rain.kind, rain.top, rain.window) == ("precipitation", 2, Span(3 * DAY_MS))
    assert (other.kind, other.top, other.grace) == ("continuous", 1, Span.parse("1h"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("windw = 5", "did you mean `window`"),
        ("[networks.a]\nmetod = 'cd'", "did you mean `method`"),
        ("[networks.a]\nmethod = 'best'", r"\[networks.a\] method.*'best'.*auto, cd"),
        ("window = '3 fortnights'", "not a duration"),
        ("step = 10", "with a unit"),
        ("step = '1s'\nwindow = '400d'", "not 2 to 1,000,000"),
        ("bounds = [100, 0]", "lowest, highest"),
        ("bucket_width = 0", "bucket_width"),
        ("exclude = [{series = 'A', form = 2025-01-01}]", "did you mean `from`"),
        ("[[inputs]]\ntopic = 'a'\nserie = 'id'", "did you mean `series`"),
        ("exclude = [{from = 2025-02-01, to = 2025-01-01}]", "`from` is after `to`"),
        ("top = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(written, text, message):
    written(text)
    with pytest.raises(GapmendError, match=message):
        load_settings()


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("GAPMEND_MAXGAP", "1h")
    with pytest.raises(GapmendError, match="GAPMEND_MAX_GAP"):
        load_settings()


def test_variables_that_a_container_platform_sets_are_not_settings(monkeypatch):
    monkeypatch.setenv("GAPMEND_SERVICE_HOST", "10.0.0.1")
    monkeypatch.setenv("GAPMEND_PORT_6066_TCP", "tcp://10.0.0.1:6066")
    monkeypatch.setenv("GAPMEND_WEB_PORT", "tcp://10.0.0.1:6066")
    assert load_settings().web_port == 6066


def test_lists_in_variables(monkeypatch):
    monkeypatch.setenv("GAPMEND_BOUNDS", "0,100")
    monkeypatch.setenv("GAPMEND_EXCLUDE", "SIO, 44")
    settings = load_settings().defaults
    assert settings.bounds == (0, 100)
    assert [exclusion.series for exclusion in settings.exclude] == ["SIO", "44"]


def test_settings_survive_storing():
    exclude = [{"series": "A", "to": "2025-01-01"}]
    settings = network_settings({"window": timedelta(hours=36), "grace": 2, "exclude": exclude})
    assert network_settings(to_plain(settings)) == settings
    assert format_time(settings.exclude[0].period_ms()[1]) == "2025-01-01T23:59:59.999Z"


@pytest.mark.parametrize(
    "stamp", ["2025-01-01T00:10:00Z", "2025-01-01 01:10+01:00", 1735690200, 1735690200000.0]
)
def test_times(stamp):
    assert format_time(parse_time(stamp)) == "2025-01-01T00:10:00Z"
