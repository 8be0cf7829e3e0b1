// The map of series against time.

import { CAN_DRAG, axis, colour, draw, label, stamp, timeAxis } from "./charts.js";
import { $, fill, h } from "./dom.js";
import { moment } from "./format.js";
import { go, link, params } from "./place.js";

// By the digits of the API's map, from the best to the worst.
const CELLS = [
  ["idle", "not due"], ["observed", "observed"],
  ["filled-1", "up to a quarter filled"], ["filled-2", "up to half filled"],
  ["filled-3", "more than half filled"], ["filled-4", "filled"], ["withheld", "withheld"],
];
const HINT = CAN_DRAG ? "Click a row to open its series · drag to zoom" : "Tap a row to open its series";
const [HEIGHT, TALLEST_ROW, LOWEST_ROW, LABEL_HEIGHT] = [380, 22, 2, 14];

let shown;

export async function drawMap(network, map, matches) {
  const rows = map.series.map((name, index) => ({ name, digits: map.rows[index] }));
  const chosen = rows.filter(({ name }) => matches(name));
  chosen.sort((one, other) => byName(one.name, other.name));
  const columns = map.rows[0].length;
  if (!chosen.length || !columns) {
    return showNoMap(columns ? "No series has such a name." : "The window holds nothing of this period.");
  }
  [$("map").hidden, $("map-empty").hidden] = [false, true];
  // A row too low to see would hide its gaps, so series share a row, which shows their worst.
  const sharing = Math.ceil((chosen.length * LOWEST_ROW) / HEIGHT);
  const groups = [];
  for (let index = 0; index < chosen.length; index += sharing) groups.push(chosen.slice(index, index + sharing));
  const hint = sharing > 1 ? `Each row shows the worst of ${sharing} series · ${HINT.toLowerCase()}` : HINT;
  if (shown?.hint !== hint) fill("readout", hint);
  shown = { network, map, groups, hint };
  await draw("map", [map, chosen.map(({ name }) => name)], () => heatmap(map, groups, columns), {
    hover: (event) => {
      const { name, code, ms } = pointed(event);
      fill("readout", h("b", name), ` · ${moment(ms)} · ${CELLS[code][1]}`);
    },
    unhover: () => fill("readout", shown.hint),
    click: (event) => {
      const period = Object.fromEntries(["from", "to", "last"].map((key) => [key, params().get(key)]));
      go(link({ network: shown.network, series: pointed(event).name, ...period }));
    },
  });
}

export function showNoMap(why) {
  [$("map").hidden, $("map-empty").hidden, shown] = [true, false, null];
  fill("map-empty", why);
  fill("readout");
}

export const byName = new Intl.Collator("en", { numeric: true }).compare;

const worst = (group, column) =>
  group.reduce((found, row) => (row.digits[column] > found.digits[column] ? row : found));

function pointed({ points: [point] }) {
  const [row, column] = point.pointIndex ?? point.pointNumber;
  const { name, digits } = worst(shown.groups[row], column);
  return { name, code: Number(digits[column]), ms: shown.map.first_ms + column * shown.map.column_ms };
}

function heatmap(map, groups, columns) {
  const rowHeight = Math.min(Math.floor(HEIGHT / groups.length), TALLEST_ROW);
  const labelled = [...groups.keys()].filter((row) => row % Math.ceil(LABEL_HEIGHT / rowHeight) === 0);
  const z = groups.map((group) =>
    Array.from({ length: columns }, (_, column) => Number(worst(group, column).digits[column])));
  const colorscale = CELLS.flatMap(([name], code) =>
    [code, code + 1].map((edge) => [edge / CELLS.length, colour(name)]));
  const data = [{
    type: "heatmap", z, zmin: -0.5, zmax: CELLS.length - 0.5, colorscale, showscale: false,
    x: Array.from({ length: columns + 1 }, (_, column) => stamp(map.first_ms + column * map.column_ms)),
    ygap: rowHeight > 6 ? 2 : 0, hoverinfo: "none",
  }];
  const layout = {
    height: groups.length * rowHeight + 48,
    xaxis: timeAxis(map.first_ms, map.first_ms + columns * map.column_ms, { showgrid: false, ticks: "outside", tickcolor: colour("line") }),
    yaxis: axis({
      range: [groups.length - 0.5, -0.5], showgrid: false, tickvals: labelled,
      ticktext: labelled.map((row) => label(groups[row][0].name, innerWidth < 680 ? 11 : 28)),
      ticks: "outside", ticklen: 6, tickcolor: colour("card"),
    }),
  };
  return { data, layout };
}
