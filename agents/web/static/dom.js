// Building blocks. Text only ever enters the page as text nodes, so a name cannot become markup.

import { count } from "./format.js";
import { link, params } from "./place.js";

export const $ = (id) => document.getElementById(id);

const SVG_TAGS = ["svg", "polygon", "rect"];

/** `h("a.more", {href}, "text")`. Children and attributes that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(isShown));
  return node;
}

const isShown = (value) => value != null && value !== false;

/** Give an element new content, touching only what differs, so that focus and selections stay. */
export function fill(id, ...children) {
  morph($(id), h("div", ...children));
}

function morph(target, source) {
  const wanted = [...source.childNodes];
  while (target.childNodes.length > wanted.length) target.lastChild.remove();
  wanted.forEach((node, index) => {
    const present = target.childNodes[index];
    if (!present) target.append(node);
    else if (!present.cloneNode().isEqualNode(node.cloneNode())) present.replaceWith(node);
    else morph(present, node);
  });
}

export const heading = (title, note) => h("div.heading", h("h2", title, note && [" ", h("small", note)]));
export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const figure = (label, value, note, tone = "", backdrop = null) =>
  h(`div.figure.${tone}`, h("span", label), h("b", value), h("small", note), backdrop);

export const seriesLink = (network, series) =>
  h("a", { href: link({ network, series }), title: series }, series);

const CONDITIONS = {
  missing: ["warn", "Missing"],
  stuck: ["bad", "Stuck"],
  retired: ["", "Retired"],
  reporting: ["good", "Reporting"],
};
export const conditionPill = (condition) => pill(...CONDITIONS[condition]);
export const conditionOrder = (condition) => Object.keys(CONDITIONS).indexOf(condition);

const MORE_ROWS = 100;

/** Columns are [title, classes, row => content]. The query key `key` says how many rows show. */
export function table(columns, rows, { key, first = 10, empty, chosen } = {}) {
  if (!rows.length) return h("p.empty", empty);
  const shown = Number(params().get(key)) || first;
  const line = (row) =>
    h(chosen?.(row) ? "tr.chosen" : "tr", columns.map(([, kind, cell]) => h(`td.${kind}`, cell(row))));
  const head = h("thead", h("tr", columns.map(([title, kind]) => h(`th.${kind}`, title))));
  const left = rows.length - shown;
  const more = left > MORE_ROWS ? `Show ${MORE_ROWS} more of ${count(rows.length)}` : `Show all ${count(rows.length)}`;
  return [
    h("div.scroll", h("table", head, h("tbody", rows.slice(0, shown).map(line)))),
    left > 0 && h("a.more", { href: link({ [key]: shown + MORE_ROWS }, params()) }, more),
  ];
}
