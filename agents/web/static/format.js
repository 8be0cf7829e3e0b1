// Numbers, durations and times as people read them. Times are UTC.

const NONE = "–";
const numbers = (options) => {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? NONE : format.format(value));
};

export const count = numbers({ maximumFractionDigits: 0 });
export const short = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = numbers({ style: "percent" });
export const fixed = numbers({ minimumFractionDigits: 4, maximumFractionDigits: 4 });
export const precise = numbers({ maximumSignificantDigits: 7 });
const plain = numbers({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
export const measure = (value) =>
  value && (Math.abs(value) < 1e-5 || Math.abs(value) >= 1e9) ? value.toExponential(2) : plain(value);
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000], ["ms", 1]];

/** The two largest units, as in "3 h 20 min". */
export function duration(ms) {
  const index = UNITS.findIndex(([, size]) => ms >= size);
  if (index < 0) return "0 s";
  const [[unit, size], next] = UNITS.slice(index);
  const rest = next && size > 1000 ? Math.floor((ms % size) / next[1]) : 0;
  return `${Math.floor(ms / size)} ${unit}${rest ? ` ${rest} ${next[0]}` : ""}`;
}

export const roughly = (ms) => duration(ms).split(" ", 2).join(" ");

export const iso = (time) => new Date(time).toISOString().replace(".000", "");
export const moment = (time) =>
  time == null ? NONE : iso(time).slice(0, -1).replace("T", " ").replace(/(:\d\d):00$/, "$1");
