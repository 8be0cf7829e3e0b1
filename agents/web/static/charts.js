// What both charts share: Plotly, in the page's colours.

import { $, h } from "./dom.js";
import { unzoom, zoom } from "./ranges.js";

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** Plotly reads a subset of HTML in its labels, and TeX between dollar signs. */
export const label = (name, most) => {
  const letters = [...name];
  const cut = letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : name;
  return cut.replace(/[&<>$%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
};

/** Plotly would show a number in the browser's time zone, but takes text as it is. */
export const stamp = (ms) => new Date(ms).toISOString().slice(0, -1);
const unstamp = (text) => Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "Z" : ""}`);

export const axis = (options) => ({
  gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange: true, ...options,
});

export const timeAxis = (fromMs, toMs, options) =>
  axis({ type: "date", range: [stamp(fromMs), stamp(toMs)], fixedrange: false, ...options });

// On a touch screen, a drag must scroll the page.
export const CAN_DRAG = !matchMedia("(pointer: coarse)").matches;

let loading;

/** The library is large, so the rest of a page shows before it is even asked for. */
function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const script = document.head.appendChild(h("script", { src: "static/plotly.js" }));
    script.onload = resolve;
    script.onerror = () => {
      loading = null;
      reject(new Error("could not load plotly.js"));
    };
  });
  return loading;
}

const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
const drawn = new Map();
let dragging = false;
addEventListener("pointerdown", (event) => (dragging = !!event.target.closest(".chart")), true);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => (dragging = false), true);

/** Draw, unless `source` is as last time or a zoom is being dragged. `events` are bound once. */
export async function draw(id, source, build, events = {}) {
  await loadPlotly();
  const [chart, version] = [$(id), JSON.stringify([source, colour("page"), innerWidth])];
  if (dragging || drawn.get(id) === version) return;
  const isNew = !drawn.has(id);
  drawn.set(id, version);
  const { data, layout } = build();
  chart.style.height = `${layout.height}px`;
  await Plotly.react(chart, data, {
    font: { family: getComputedStyle(chart).fontFamily, size: 11.5, color: colour("muted") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") }, namelength: -1 },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    margin: { l: 0, r: 0, t: 8, b: 40 },
    showlegend: false,
    width: chart.clientWidth,
    dragmode: CAN_DRAG && "zoom",
    ...layout,
  }, CONFIG);
  if (!isNew) return;
  const zoomed = (change) => {
    if (!Object.keys(change).some((key) => key.startsWith("xaxis.range"))) return;
    drawn.set(id, null);
    zoom(...chart.layout.xaxis.range.map(unstamp));
  };
  for (const [name, handler] of Object.entries({ relayout: zoomed, doubleclick: unzoom, ...events })) {
    chart.on(`plotly_${name}`, handler);
  }
}
