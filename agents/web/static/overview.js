// The overview: is it keeping up, which stations are down, and can the estimates be trusted?

import { $, conditionOrder, conditionPill, figure, fill, h, heading, pill, seriesLink, table } from "./dom.js";
import { count, duration, measure, moment, percent, plural, precise, roughly, short, sum } from "./format.js";
import { byName, drawMap, showNoMap } from "./map.js";
import { ask, link, params } from "./place.js";
import { range } from "./ranges.js";

const MAP_TICKS = 400;
export const WORKER_STATES = {
  "no-broker": ["bad", "Broker away"],
  stalled: ["bad", "Stalled"],
  away: ["bad", "Worker away"],
  recovering: ["warn", "Recovering"],
  ok: ["good", "Running"],
};

/** Fetches the rest of what the page needs, and returns the function that shows it. */
export async function loadOverview(network) {
  if (!network?.available) return () => void ($("network").hidden = true);
  const query = { network: network.name };
  const period = network.time && range(network, MAP_TICKS);
  const columns = innerWidth < 680 ? 100 : 300;
  const [detail, { gaps }, map] = await Promise.all([
    ask("networks/-", query),
    ask("gaps", query),
    period && ask("networks/-/map", { ...query, ...period.query, columns }),
  ]);
  return async () => {
    const wanted = (params().get("find") ?? "").toLowerCase();
    const matches = (name) => name.toLowerCase().includes(wanted);
    $("network").hidden = false;
    fill("map-title", network.name, " ", h("small", `${plural(detail.series_count, "series", "series")} against time`));
    fill("map-ranges", period?.buttons);
    showGaps(detail, gaps.filter((gap) => matches(gap.series)));
    showSeries(detail, detail.series.filter((series) => matches(series.name)));
    if (map) await drawMap(network.name, map, matches);
    else showNoMap(`No tick has closed yet: ${plural(detail.readings.waiting, "reading")} waiting.`);
  };
}

/** The parts that need nothing but the list of networks and workers. */
export function showGroup({ networks, workers, now }, chosen) {
  const present = workers.filter((worker) => worker.state !== "away");
  const letters = deadLetters(present);
  showFigures(networks.filter((network) => network.available), present, letters);
  $("welcome").hidden = networks.length > 0 || workers.some((worker) => worker.state !== "ok");
  fill("networks", networks.length > 0 && networksTable(networks, chosen, now));
  fill("dead-letters", letters.length > 0 && [heading("Dead letters", "since the workers started"), letters.map(letterRow)]);
  fill("workers", heading("Workers"), workersTable(workers));
}

/** A second's input is always on its way, which is no backlog. */
export function isBehind(workers) {
  return workers.some((worker) => worker.input_lag > Math.max(rate(worker) * 5, 1000) || worker.log_lag > 100);
}

/** Every series is missing: the feed has failed, not the sensors. */
export const isSilent = ({ conditions }) => conditions?.missing > 0 && !conditions.reporting && !conditions.stuck;

const mean = (numbers) => sum(numbers, Number) / (numbers.length || 1);
const rate = (worker) => mean(worker.readings_per_second?.slice(-2) ?? []);

function showFigures(networks, workers, letters) {
  const total = (of) => sum(networks, of);
  const [gaps, stuck] = [total((each) => each.open_gaps), total((each) => each.conditions.stuck)];
  const checked = total((each) => each.self_check?.readings ?? 0);
  const coverage = checked ? total(({ self_check: s }) => (s ? s.coverage * s.readings : 0)) / checked : null;
  const refused = sum(letters, (each) => each.count);
  const [unread, queued] = [sum(workers, (each) => each.input_lag), sum(workers, (each) => each.log_lag)];
  const series = plural(total((each) => each.series_count), "series", "series");
  fill("figures",
    throughput(workers),
    workers.some((worker) => worker.state === "no-broker")
      ? figure("Lag", "–", "unknown without the broker")
      : figure("Lag", short(unread), `records unread${queued > 10 ? `, ${short(queued)} batches queued` : ""}`, isBehind(workers) ? "warn" : ""),
    figure("Open gaps", count(gaps), `among ${series}`, gaps ? "warn" : ""),
    figure("Stuck sensors", count(stuck), "repeating one value", stuck ? "bad" : ""),
    figure("Dead letters", short(refused), "refused since the start", refused ? "bad" : ""),
    figure("Self-check", percent(coverage), checked ? "inside the 90% interval" : "nothing tested yet", coverageTone(coverage, checked)));
}

export const coverageTone = (coverage, readings) => (readings >= 200 && coverage < 0.75 ? "warn" : "");

/** Between the bursts of a slow feed the present rate is zero, so there the average says more. */
function throughput(workers) {
  const length = Math.max(0, ...workers.map((worker) => worker.readings_per_second.length));
  const rates = Array.from({ length }, (_, index) =>
    sum(workers, (worker) => worker.readings_per_second.at(index - length) ?? 0));
  const [present, average] = [sum(workers, rate), mean(rates)];
  const period = length && roughly(length * workers[0].sampled_every_s * 1000);
  const note = present || !average ? "readings a second" : `a second, over ${period}`;
  return figure("Throughput", short(present || average), note, "", sparkline(rates));
}

function sparkline(rates) {
  const [length, highest] = [rates.length, Math.max(0, ...rates)];
  if (length < 2 || !highest) return null;
  const points = `0,1 ${rates.map((each, index) => `${index},${1 - each / highest}`).join(" ")} ${length - 1},1`;
  const frame = { viewBox: `0 0 ${length - 1} 1`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return h("svg", frame, h("polygon", { points }));
}

function networksTable(networks, chosen, now) {
  const ifThere = (cell) => (network) => (network.available ? cell(network) : "–");
  const age = (time) => Math.max(Date.parse(now) - Date.parse(time), 0);
  const lastReading = (network) => !network.available
    ? pill("bad", "Unavailable")
    : [
      moment(network.last_reading),
      network.time && h("span.muted.optional", ` · ${roughly(age(network.last_reading))} ago `),
      isSilent(network) && pill("bad", "Silent"),
    ];
  return [heading("Networks"), table([
    ["Network", "name", ({ name }) => h("a", { href: link({ network: name }), title: name }, name)],
    ["Last reading", "", lastReading],
    ["Step", "number.optional", ifThere((each) => (each.step_ms ? duration(each.step_ms) : "–"))],
    ["Series", "number.optional", ifThere((each) => count(each.series_count))],
    ["Gaps", "number", ifThere((each) => count(each.open_gaps))],
    ["Stuck", "number.optional", ifThere((each) => count(each.conditions.stuck))],
    ["Readings", "number.optional", ifThere((each) => count(each.readings.accepted))],
    ["Mean error", "number.optional", (each) => measure(each.self_check?.mae)],
    ["In interval", "number.optional", (each) => percent(each.self_check?.coverage)],
  ], networks, { key: "networks", chosen: (each) => networks.length > 1 && each === chosen })];
}

export const gapValues = (gap) =>
  gap.reason ? [pill("bad", "Withheld"), " ", h("small", gap.reason)] : h("span.muted", "Filled");
export const gapLength = (gap, network) =>
  duration(Date.parse(gap.end) - Date.parse(gap.start) + network.step_ms);

function showGaps(network, gaps) {
  gaps.sort((one, other) => Date.parse(one.start) - Date.parse(other.start));
  fill("gaps", heading("Open gaps", gaps.length > 1 && "the longest first"), table([
    ["Series", "name", (gap) => seriesLink(network.name, gap.series)],
    ["Since", "optional", (gap) => moment(gap.start)],
    ["Length", "number", (gap) => gapLength(gap, network)],
    ["Values", "prose", gapValues],
  ], gaps, { key: "gaps", first: 7, empty: "No gap is open." }));
}

const ORDERS = {
  condition: (series) => conditionOrder(series.condition),
  name: () => 0,
  error: (series) => -(series.self_check?.mae ?? -1),
  coverage: (series) => series.self_check?.coverage ?? 2,
};

function showSeries(network, rows) {
  const name = ["name", (series) => seriesLink(network.name, series.name)];
  const order = Object.hasOwn(ORDERS, params().get("sort")) ? params().get("sort") : "error";
  const sorter = (sort, title) =>
    h("a", { href: link({ sort }, params()), "aria-current": sort === order && "true" }, title, sort === order && " ▾");
  rows.sort((one, other) => ORDERS[order](one) - ORDERS[order](other) || byName(one.name, other.name));
  fill("stuck", heading("Stuck sensors"), table(
    [["Series", ...name], ["Stuck at", "number", (series) => precise(series.last_value)]],
    rows.filter((series) => series.condition === "stuck"),
    { key: "stuck", first: 5, empty: "No sensor is stuck." }));
  fill("all-series", heading("Series", "with the self-check's error on hidden readings"), table([
    [sorter("name", "Series"), ...name],
    [sorter("condition", "Condition"), "", (series) => conditionPill(series.condition)],
    [sorter("error", "Mean error"), "number", (series) => measure(series.self_check?.mae)],
    [sorter("coverage", "In interval"), "number.optional", (series) => percent(series.self_check?.coverage)],
    ["Tested", "number.optional", (series) => count(series.self_check?.readings)],
  ], rows, { key: "rows", empty: "No series to show." }));
}

function deadLetters(workers) {
  const all = workers.flatMap((worker) => worker.dead_letters);
  return [...new Set(all.map((each) => each.cause))].map((cause) => {
    const own = all.filter((each) => each.cause === cause);
    const examples = own.flatMap((each) => each.examples).sort((one, other) => other.time.localeCompare(one.time));
    return { cause, count: sum(own, (each) => each.count), examples: examples.slice(0, 2) };
  }).sort((one, other) => other.count - one.count || byName(one.cause, other.cause));
}

function letterRow(letters) {
  const example = ({ reason, time, topic, partition, offset, value }) => h("li",
    h("p", reason, h("small", `${moment(time)} · ${topic}, partition ${partition}, offset ${offset}`)),
    value ? h("pre", value) : null);
  return h("div.letter",
    h("p", h("b", letters.cause), h("small", plural(letters.count, "record"))),
    h("ul", letters.examples.map(example)));
}

function workersTable(workers) {
  return table([
    ["Address", "name", (worker) => worker.url.replace("http://", "")],
    ["State", "", (worker) => pill(...WORKER_STATES[worker.state])],
    ["Started", "optional", (worker) => moment(worker.started)],
    ["Networks", "number.optional", (worker) => count(worker.networks?.length)],
    ["Readings a second", "number.optional", (worker) => (worker.started ? count(rate(worker)) : "–")],
    ["Unread", "number", (worker) => count(worker.input_lag)],
    ["Batches queued", "number.optional", (worker) => count(worker.log_lag)],
  ], workers, { key: "workers" });
}
