// Polls the API, and shows the page that the query string names.

import { $, fill, h, pill } from "./dom.js";
import { moment } from "./format.js";
import { WORKER_STATES, isBehind, isSilent, loadOverview, showGroup } from "./overview.js";
import { Refusal, ask, go, link, params } from "./place.js";
import { loadSeries } from "./series.js";

const POLL_MS = 2000;
let timer, answeredAt, shownPage;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  try {
    const show = await load();
    // An answer for a link that has since been left must not be shown.
    if (turn === latest) await show();
  } finally {
    if (turn === latest && !document.hidden) timer = setTimeout(refresh, POLL_MS);
  }
}

async function load() {
  const [wanted, series] = [params().get("network"), params().get("series")];
  let group, network, showDetail, refusal;
  try {
    group = await ask("networks");
    network = wanted === null ? group.networks[0] : group.networks.find(({ name }) => name === wanted);
    if (!network && (wanted ?? series) !== null) throw new Refusal(`there is no network “${wanted ?? "default"}”`);
    if (network && !network.available) throw new Refusal(`network “${network.name}” is unavailable: ${network.problem}`);
    showDetail = await (series === null ? loadOverview(network) : loadSeries(network, series));
  } catch (error) {
    if (!group || !(error instanceof Refusal)) return showOutOfReach;
    refusal = error.message;
  }
  return async () => {
    answeredAt = group.now;
    showFrame(group, wanted, series, refusal);
    $("overview").hidden = series !== null;
    $("series").hidden ||= series === null || !showDetail;
    $("network").hidden ||= !showDetail;
    if (series === null) showGroup(group, network);
    await showDetail?.();
    const page = JSON.stringify(series);
    if (shownPage !== page) scrollTo(0, 0);
    shownPage = page;
  };
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

function showFrame({ workers, networks }, network, series, refusal) {
  const state = Object.keys(WORKER_STATES).find((each) => workers.some((worker) => worker.state === each));
  const [tone, verdict] = state !== "ok" ? WORKER_STATES[state]
    : isBehind(workers) ? ["warn", "Catching up"]
    : networks.some(isSilent) ? ["bad", "Feed silent"]
    : ["good", "Keeping up"];
  const notice = ({ state, url, problem }) => h(`p.notice.${WORKER_STATES[state][0]}`,
    h("b", sentence(state === "away" || workers.length === 1 ? problem : `worker ${url.replace("http://", "")}: ${problem}`)),
    state === "no-broker" && " The worker keeps trying, and will go on where it stopped.");
  document.querySelector("main").classList.remove("stale");
  document.title = [tone === "bad" ? verdict : null, series, network, "gapmend"].filter(Boolean).join(" · ");
  fill("verdict", pill(tone, verdict));
  fill("trail", network !== null && h("a", { href: link({ network }) }, network), series !== null && h("span", series));
  fill("notices", workers.filter((worker) => worker.problem).map(notice), refusal && h("p.notice.warn", sentence(refusal)));
}

function showOutOfReach() {
  document.querySelector("main").classList.add("stale");
  document.title = "No connection · gapmend";
  fill("verdict", pill("bad", "No connection"));
  fill("notices", h("p.notice.bad", h("b", "The worker does not answer."),
    answeredAt && ` This is how things stood at ${moment(answeredAt)}.`, " The page keeps trying."));
}

document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='?']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.getAttribute("href"));
  if (anchor.dataset.reveal) $(anchor.dataset.reveal).scrollIntoView({ behavior: "smooth", block: "center" });
});
$("filter").addEventListener("input", ({ target }) => go(link({ find: target.value || null }, params()), { replace: true }));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("popstate", visit);

function visit() {
  $("filter").value = params().get("find") ?? "";
  refresh();
}

visit();
