"""What the names of columns usually mean. A name is a hint; the cells have to agree with it."""

import functools
import re
import unicodedata
from collections.abc import Callable


@functools.lru_cache(4096)
def plain(name: str) -> str:
    """Lower-case words without accents.

    >>> plain("StationID (Höhe)")
    'station id hohe'
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    bare = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced))
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", bare).lower()))


def _names(pattern: str) -> Callable[[str], bool]:
    """A test for names that match the pattern as a whole."""
    return lambda name: re.fullmatch(pattern, plain(name)) is not None


def _words(pattern: str) -> Callable[[str], bool]:
    """A test for names in which the pattern is a word."""
    return _names(rf"(.* )?({pattern})( .*)?")


_ZONE = r"( (utc|gmt|z|lst|local|locale|lt|ut|cet|mez|standard|start|ending|hh|mm|ss|hhmm|\d+))*"
_DATE = "date|datum|data|fecha|dato|dag|day|tag|jour|yyyymmdd|日期|年月日|дата"
_HOUR = "hour|hr|hh|hhmm|hrmn|hora|heure|ora|stunde|uur|godzina|时|時"
_TIME = "time|zeit|uhrzeit|tijd|tid|czas|cas|aika|klo|时间|時刻|время"
_STAMP = (
    "date ?time|time ?stamp|zeitstempel|zeitpunkt|messdatum|epoch|valid|horodatage|utc|unix ?time"
    "|[ya]{4}mm[dj]{2}\\w*|年月日時|日時"
)
mentions_time = _words(f"{_DATE}|{_HOUR}|{_TIME}|{_STAMP}|year|yyyy|yy")
is_time = _names(f"(({_DATE}) )?({_DATE}|{_TIME}|{_STAMP}){_ZONE}")

is_moment_of_event = _words(
    r"of|max\w*|min\w*|peak|gust|sun\w*|duration|dauer"
    r"|(?<=\d )(hr|hour)|rain|precip\w*|avg|mean|sum|total"
)
_begins_with_clock = _names(rf"(\w+ )?({_HOUR}|{_TIME})( .*)?")


def is_clock(name: str) -> bool:
    return plain(name) == "time of day" or (
        _begins_with_clock(name) and not is_moment_of_event(name)
    )


TIME_PARTS = {
    "year": _names("year|yyyy|yy|yr|jahr|annee|an|ano|anno|jaar|ar|rok|vuosi|年"),
    "month": _names("month|mm|mo|mon|monat|mois|mes|mese|maand|miesiac|kk|kuukausi|月"),
    "day": _names("day|dd|dy|tag|jour|dia|giorno|dag|dzien|pv|paiva|日"),
    "day of year": _names("doy|jday|yday|day of year|julian day"),
    "hour": is_clock,
    "minute": _names("minute|minutes|min|mm|mn|mi|minuto|分"),
    "second": _names("second|seconds|sec|ss|sekunde"),
}

_STATION = (
    "series|stations?|stn|sta|stid|sites?|sensor|logger|device|location|gauge|node|probe|well"
    "|buoy|city|plot|estacao|estacion|stazione|standort|messstelle|poste|stacja|wmo|icao|wban"
)
_NUMBER = "id|no|nr|num|number|nummer|code|cd|abbr|name|key|codigo|serial"
is_station = _names(
    rf"((\w+ )?({_NUMBER}) )?({_STATION})( ?({_NUMBER}))?|(\w+ )+({_STATION}) ({_NUMBER})"
    r"|(unique |item )?id|name"
)
is_quantity = _names(
    "(network|quantity|variable|param|parameter|parametre|element|measurand|measurement|metric"
    "|field|data ?type|pollutant|polluant|component|komponente|messgrosse|species)"
    f"( ({_NUMBER}))?"
)
is_value = _names(
    "value|val|wert|messwert|valeur|valor|valore|waarde|reading|result|(sample )?measurement"
)
is_flag = _words(
    r"\w*flags?|qc|qa|qf|qn|qual|quality|qualifiers?|qualitat\w*|qualite|status|validity|validated"
    r"|verification|cd|code|attributes|ind|q(?= \w)"
)
is_counter = _names(
    r"|record( ?(no|nr|num|number|id))?|rec|rec ?(no|nr|num)|rn|row( id| number)?|index|idx|n|no|nr"
    r"|id|seq|sequence|count|counter|scan|sample|line|entry id|unnamed \d+|column \d+|object ?id"
)
is_identifier = _names(rf"(.* )?({_NUMBER})( .*)?|\w+id|kod .*")
is_coordinate = _names(
    r"(station |geo )?(lat|latitude|lon|lng|long|longitude|easting|northing)( deg\w*| dd| [ne])?"
)
is_site_fact = _words("elevation|elev|altitude|alt|alti|height|hohe|depth|x|y|z")

# Each quantity's words, and its units. The first that fits a column wins.
_QUANTITIES = {
    "direction": (r"\w*(direction|richtung|richting)|direcao|direccion|w(ind)?dir|wd|drct", ""),
    "precipitation": (r"precip\w*|rain|rainfall|prcp|niederschlag\w*|neerslag|pluie|chuva", ""),
    "temperature": (r"temp|\w*temperat\w*|tair|ta|ts(?= \d)", "[°º] ?[cf]|℃|deg ?[cf]"),
    "humidity": (r"\w*humid\w*|humedad|umidade|umidita|\w*feuchte\w*|\w*vochtigheid|rh", "% ?rh"),
    "pressure": (r"press(ure|ao|ion|ione)?|presion|\w*druck|\w*druk|pa", "[hk]pa|mbar|inhg"),
    "wind": (r"wind|wind(speed|gesch|snel)\w*|gust|vento|viento|ws", "m/s|km/h|mph|knots"),
    "radiation": (
        r"radia\w*|\w*strahlung|irradiance|netrad|ppfd|[sl]w (in|out)",
        r"(w|[km]j)/m\^?[2²]",
    ),
    "discharge": ("discharge|abfluss|streamflow", r"m\^?[3³]/s|cfs"),
    "particles": ("pm ?[12]", ""),
    **{gas: (gas, "") for gas in ("co2", "ch4", "no2", "so2", "o3")},
    "voltage": (r"batt|battery|volts?|voltage", "volts"),
}


_BY_WORD = "|".join(rf"(?P<{key}>\b({words})\d*\b)" for key, (words, _) in _QUANTITIES.items())
_BY_UNIT = "|".join(
    f"(?P<{key}>(?<![a-z])({units})(?![a-z]))" for key, (_, units) in _QUANTITIES.items() if units
)


def quantity_of(name: str, unit: str = "") -> str | None:
    """What a column measures, if its name or unit says so.

    >>> quantity_of("Air [°C]"), quantity_of("Tempelhof")
    ('temperature', None)
    """
    by_word = (found.lastgroup for found in re.finditer(_BY_WORD, plain(name)))
    by_unit = (found.lastgroup for found in re.finditer(_BY_UNIT, f"{name} {unit}".lower()))
    fitting = set(by_word) or set(by_unit)
    return next((quantity for quantity in _QUANTITIES if quantity in fitting), None)


def is_unit(cell: str) -> bool:
    """A unit, a statistic, or a code for a column's type, as they stand below a header."""
    units = "|".join(units for _, units in _QUANTITIES.values() if units)
    others = r"[\[(].*[\])]|%|°.?|-|[mck]?m|deg\w*|pp[mb]|\S+/\S+|\d+[sdn]|smp|avg|tot|units?"
    return re.fullmatch(f"{units}|{others}|yy.*|dd.*yy.*", cell.lower()) is not None
