// The chart of one series: readings, estimates and their interval, above its best references.

import { CAN_DRAG, axis, colour, draw, label, stamp, timeAxis } from "./charts.js";
import { fill, h, seriesLink } from "./dom.js";
import { params } from "./place.js";

const VALUE = "%{y:.5~g}";

export async function drawTrace({ values, references }, network) {
  const key = (kind, text) => h("li", h(`i.${kind}`), text);
  fill("trace-legend",
    key("line.reading", "Observed"), key("line.estimate", "Estimated"), key("band", "90% interval"),
    values.status.includes("withheld") && key("withheld", "Withheld"),
    values.status.includes("doubted") && key("doubted", "Doubted as a spike or stuck"),
    references.map(({ series }, index) => key(`line.reference-${index + 1}`, seriesLink(network.name, series))));
  fill("trace-note", [
    !values.time_ms.length && "Nothing in this period",
    values.thinned && "Thinned, keeping peaks",
    CAN_DRAG && "Drag to zoom, double-click to go back",
  ].filter(Boolean).join(" · "));
  const span = timeSpan(values, network);
  await draw("trace", [values, references, span], () => chart(values, references, span, network.kind === "direction"));
}

function timeSpan({ time_ms }, network) {
  const [from, to] = ["from", "to"].map((key) => Date.parse(params().get(key)));
  const end = Date.parse(network.time);
  return [from || (time_ms[0] ?? end) - network.step_ms, to || Math.max(time_ms.at(-1) ?? end, end) + network.step_ms];
}

/** The stretches of consecutive points that `has` a value, as lists of their positions. */
function runs({ time_ms, spacing_ms }, has) {
  const found = [];
  time_ms.forEach((ms, index) => {
    if (!has(index)) return;
    const continues = found.at(-1)?.at(-1) === index - 1 && ms - time_ms[index - 1] <= spacing_ms;
    if (continues) found.at(-1).push(index);
    else found.push([index]);
  });
  return found;
}

/** One line through each stretch. A point that stands alone gets a marker, or it would not show. */
function line(trace, stretches, valueAt, name, width, circular) {
  const each = (of) => stretches.flatMap((run) => [...run.map((index) => of(index, run)), null]);
  return {
    x: each((index) => stamp(trace.time_ms[index])),
    y: each(valueAt),
    // A line from 359° to 1° would cross the whole chart.
    mode: circular ? "markers" : "lines+markers",
    marker: { size: each((_, run) => (circular || run.length === 1 ? 4 : 0)).map(Number), color: colour(name), line: { width: 0 }, opacity: 1 },
    line: { color: colour(name), width },
    hoverinfo: "skip",
  };
}

/** A spike would flatten all else, so doubted readings far outside this are pinned to its edge. */
function trustedRange({ observed, lower, upper, status }) {
  const trusted = observed.filter((_, index) => status[index] === "observed");
  const all = [...trusted, ...lower, ...upper].filter((value) => value != null);
  const [low, high] = [Math.min(...all), Math.max(...all)];
  return low < high ? [low - (high - low) / 10, high + (high - low) / 10] : [-Infinity, Infinity];
}

function chart(values, references, span, circular) {
  const { time_ms, status, observed, estimate, lower, upper } = values;
  const where = (test) => [...time_ms.keys()].filter(test);
  const [low, high] = trustedRange(values);
  const isDoubted = (index) => status[index] === "doubted";
  const isSeen = (index) => observed[index] != null && observed[index] >= low && observed[index] <= high;
  const pinned = (index) => Math.min(Math.max(observed[index], low), high);
  const isEstimated = (index) => estimate[index] != null;
  // An estimate is drawn up to the readings on either side, where its interval closes.
  const touches = (index, other) => isSeen(other) && Math.abs(time_ms[other] - time_ms[index]) <= values.spacing_ms;
  const bridges = runs(values, isEstimated).map((run) => circular ? run : [
    ...(touches(run[0], run[0] - 1) ? [run[0] - 1] : []), ...run,
    ...(touches(run.at(-1), run.at(-1) + 1) ? [run.at(-1) + 1] : []),
  ]);
  const edge = (bound, side) => (index) => {
    if (isSeen(index)) return observed[index];
    const crossesNorth = circular && side * (bound[index] - estimate[index]) < 0;
    return bound[index] + (crossesNorth ? side * 360 : 0);
  };
  const outline = (forth, back) => bridges.flatMap((run) => [...run.map(forth), ...run.toReversed().map(back), null]);
  const when = (index) => stamp(time_ms[index]);
  const points = (chosen, valueAt, options) => ({ x: chosen.map(when), y: chosen.map(valueAt), mode: "markers", ...options });
  const [estimated, doubted] = [where(isEstimated), where(isDoubted)];
  const symbol = (index) => (isSeen(index) ? "circle-open" : observed[index] > high ? "triangle-up" : "triangle-down");

  const data = [
    {
      x: outline(when, when), y: outline(edge(upper, 1), edge(lower, -1)), mode: "lines",
      fill: "toself", fillcolor: colour("band"), line: { width: 1, color: colour("band") }, hoverinfo: "skip",
    },
    line(values, bridges, (index) => estimate[index] ?? observed[index], "filled-4", 2, circular),
    { ...line(values, runs(values, isSeen), (index) => observed[index], "accent", 1.6, circular), hoverinfo: "all", hovertemplate: `Observed ${VALUE}<extra></extra>` },
    points(estimated, (index) => estimate[index], {
      marker: { size: 1, color: colour("filled-4") },
      customdata: estimated.map((index) => [lower[index], upper[index], status[index]]),
      hovertemplate: `Estimated ${VALUE} (%{customdata[0]:.4~g} to %{customdata[1]:.4~g}), %{customdata[2]}<extra></extra>`,
    }),
    points(doubted, pinned, {
      marker: { symbol: doubted.map(symbol), size: 7, color: colour("bad") },
      customdata: doubted.map((index) => observed[index]),
      hovertemplate: "Doubted %{customdata:.5~g}<extra></extra>",
    }),
    points(where((index) => status[index] === "withheld"), () => 0.02, {
      yaxis: "y3", marker: { symbol: "square", size: 6, color: colour("withheld") }, hovertemplate: "Withheld<extra></extra>",
    }),
    ...references.map((reference, rank) => ({
      ...line(reference, runs(reference, () => true), (index) => reference.observed[index], `reference-${rank + 1}`, 1.2, circular),
      yaxis: "y2", name: label(reference.series, 40), hoverinfo: "all", hovertemplate: VALUE,
    })),
  ];
  const split = references.length ? 0.36 : 0;
  const caption = {
    text: "Best references", xref: "paper", yref: "paper", x: 0, y: split - 0.08,
    xanchor: "left", yanchor: "bottom", showarrow: false,
  };
  const layout = {
    height: references.length ? 460 : 320,
    hovermode: "x unified",
    hoversubplots: "axis",
    hoverdistance: 3,
    xaxis: timeAxis(...span, {
      anchor: references.length ? "y2" : "y", hoverformat: "%Y-%m-%d %H:%M:%S",
      spikecolor: colour("muted"), spikethickness: -2, spikedash: "solid",
    }),
    yaxis: axis({ domain: [split, 1], ticklabelstandoff: 6 }),
    yaxis2: axis({ domain: [0, Math.max(split - 0.08, 0.01)], ticklabelstandoff: 6, visible: split > 0 }),
    yaxis3: axis({ overlaying: "y", range: [0, 1], visible: false }),
    margin: { l: 30, r: 0, t: 4, b: 40 },
    annotations: references.length ? [caption] : [],
  };
  return { data, layout };
}
