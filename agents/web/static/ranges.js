// Which stretch of a network's window a chart shows.

import { h } from "./dom.js";
import { iso } from "./format.js";
import { go, link, params } from "./place.js";

const MINUTE = 60_000;
const PRESETS = Object.entries({
  "1min": 1, "10min": 10, "1h": 60, "6h": 360, "24h": 1440, "3d": 4320,
  "7d": 10_080, "30d": 43_200, "90d": 129_600, "365d": 525_600,
}).map(([name, minutes]) => ({ name, ms: minutes * MINUTE }));

/** The API's query for the range in the link, or else for about `ticks`, and its buttons. */
export function range(network, ticks) {
  const span = Date.parse(network.time) - Date.parse(network.window_start);
  const presets = PRESETS.filter(({ ms }) => ms >= 30 * network.step_ms && ms < span).slice(0, 6);
  const usual = presets.find(({ ms }) => ms >= ticks * network.step_ms)?.name ?? "all";
  const [from, to] = [params().get("from"), params().get("to")];
  const last = from || to ? null : (params().get("last") ?? usual);
  const button = (name, label) => {
    const href = link({ last: name, from: null, to: null }, params());
    return h("a", { href, "aria-current": name === last && "true" }, label);
  };
  const buttons = presets.map(({ name }) => button(name, name.replace(/\d+/, "$& ")));
  return {
    query: { from, to, last: last === "all" ? null : last },
    buttons: h("div.ranges", buttons, button("all", "All")),
  };
}

export function zoom(fromMs, toMs) {
  go(link({ last: null, from: iso(fromMs), to: iso(toMs) }, params()));
}

export function unzoom() {
  go(link({ from: null, to: null }, params()));
}
