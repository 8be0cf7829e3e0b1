// The page of one series.

import { $, conditionPill, figure, fill, h, heading, pill, seriesLink, table } from "./dom.js";
import { count, duration, fixed, iso, measure, moment, percent, plural, precise } from "./format.js";
import { coverageTone, gapLength, gapValues } from "./overview.js";
import { ask, link, params } from "./place.js";
import { range } from "./ranges.js";
import { drawTrace } from "./trace.js";

const TRACE_TICKS = 400;

/** Fetches what the page needs, and returns the function that shows it. */
export async function loadSeries(network, name) {
  const period = range(network, TRACE_TICKS);
  const query = { network: network.name, series: name, ...period.query };
  const series = await ask("networks/-/series/-", query);
  return async () => {
    $("series").hidden = false;
    fill("series-title", h("h1", name), conditionPill(series.condition));
    fill("trace-ranges", period.buttons);
    showFigures(series, network);
    showRankings(series, network);
    showGaps(series, network);
    await drawTrace(series, network);
  };
}

function showFigures({ self_check: check, last_reading, last_value, gaps, gap_ticks }, network) {
  const open = gaps.find((gap) => gap.status === "open");
  const untested = "not tested yet";
  fill("series-figures",
    figure("Last reading", precise(last_value), moment(last_reading)),
    open
      ? figure("Open gap", gapLength(open, network), `${plural(gap_ticks, "reading")} missing`, "warn")
      : figure("Open gap", "None", gaps.length ? `the last ended ${moment(gaps[0].end)}` : "nor any in the window"),
    figure("Mean error", measure(check?.mae), check ? `on ${plural(check.readings, "hidden reading")}` : untested),
    figure("Inside the 90% interval", percent(check?.coverage),
      check ? `${measure(check.interval_width)} wide on average` : untested,
      coverageTone(check?.coverage, check?.readings)));
}

function showRankings({ ranking }, network) {
  const gauge = (share) =>
    h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" }, h("rect", { width: share, height: 1 }));
  const show = (key, title, note, spell, share) => fill(key, heading(title, note), table([
    ["Reference", "name", (entry) => seriesLink(network.name, entry.reference)],
    ["", "gauge", (entry) => gauge(share(entry.value))],
    [key.toUpperCase(), "number", (entry) => spell(entry.value)],
    ["Overlap", "number.optional", (entry) => count(entry.overlap)],
  ], ranking?.[key] ?? [], { key, first: 8, empty: "No ranking yet." }), ranking && h("small.more", source));
  const ticks = ranking?.recomputed_over_ticks;
  const source = ticks
    ? `Over the last ${duration(ticks * network.step_ms)}, until the next ranking is published`
    : `As published for ${moment(ranking?.time)}`;
  const highest = ranking?.cms.at(-1)?.value || 1;
  show("pcc", "Ranking by correlation", "higher is closer", fixed, Math.abs);
  show("cms", "Ranking by case matching", "lower is closer", measure, (value) => value / highest);
}

function showGaps({ gaps }, network) {
  const start = (gap) => {
    const [from, to] = [Date.parse(gap.start), Date.parse(gap.end)];
    const margin = Math.max(to - from, 36 * network.step_ms);
    const href = link({ last: null, from: iso(from - margin), to: iso(to + margin) }, params());
    return h("a", { href, "data-reveal": "trace" }, moment(gap.start));
  };
  fill("past-gaps", heading("Latest gaps"), table([
    ["Start", "", start],
    ["End", "optional", (gap) => moment(gap.end)],
    ["Length", "number", (gap) => gapLength(gap, network)],
    ["Readings", "number.optional", (gap) => count(gap.ticks)],
    ["Status", "", (gap) => (gap.status === "open" ? pill("warn", "Open") : pill("", "Closed"))],
    ["Values", "prose.optional", gapValues],
  ], gaps, { key: "gaps", first: 6, empty: "No gap in the window." }));
}
