import { onActions } from "./actions.js";
import { call } from "./api.js";
import { Chart, shareScale, timeScale } from "./chart.js";
import { onDetail } from "./detail.js";
import { figures } from "./figures.js";
import { onMore, shown } from "./lists.js";
import { panels } from "./panels.js";

const pollInterval = 2000;
const pointsShown = 60;
const outcomes = ["hit", "miss", "not_applicable"];

const charts = [
  new Chart("rate-chart", shareScale, [
    { name: "Of all requests", tone: "hit", area: true, value: (p) => p.hits / (p.hit.n + p.miss.n + p.not_applicable.n) },
    { name: "Of cacheable", tone: "other", value: (p) => p.hits / (p.hits + p.miss.n) },
  ]),
  new Chart("latency-chart", timeScale, [
    { name: "Hit", tone: "hit", value: (p) => p.hit.median },
    { name: "Miss", tone: "miss", value: (p) => p.miss.median },
    { name: "Not cacheable", tone: "other", value: (p) => p.not_applicable.median },
  ]),
];

// median estimates it within its bucket. Where one bucket holds everything, the mean is nearer.
// A mean alone would mislead: a hit that waits for another session's fill takes as long as a miss.
function median(n, ms, buckets, bounds) {
  if (!ms) return NaN;
  let i = 0, rank = n / 2;
  while (rank > buckets[i]) rank -= buckets[i++];
  if (buckets[i] === n) return ms / n;
  const low = bounds[i - 1] ?? bounds[0] / 4, high = bounds[i] ?? low;
  return low * (high / low) ** (rank / buckets[i]);
}

function sum(points, bounds) {
  const totals = Object.fromEntries(outcomes.map((outcome) => {
    const of = (read) => points.reduce((total, p) => total + (read(p[outcome]) ?? 0), 0);
    const n = of((part) => part.n);
    const buckets = Array.from({ length: bounds.length + 1 }, (_, i) => of((part) => part.buckets?.[i]));
    return [outcome, { n, median: median(n, of((part) => part.ms), buckets, bounds) }];
  }));
  return { ...totals, hits: points.reduce((n, p) => n + (p.would_have_hit ?? 0), totals.hit.n) };
}

// view merges the steps of the chosen range into about pointsShown points. It goes by the proxy's clock.
function view(data) {
  const minutes = Number(document.querySelector("#range :checked").value);
  const to = Date.parse(data.now), from = to - minutes * 60_000;
  const width = Math.max(data.step_ms, (to - from) / pointsShown);
  const steps = (data.series ?? []).filter((p) => p.t >= from);
  const groups = Map.groupBy(steps, (p) => Math.floor(p.t / width));
  const points = [...groups.values()].map((group) => ({ t: group[0].t, ...sum(group, data.bounds_ms) }));
  return { minutes, from, to, points, total: sum(steps, data.bounds_ms) };
}

let latest;

function showRange() {
  if (!latest) return;
  const range = view(latest);
  figures(latest, range);
  for (const chart of charts) chart.show(range);
}

function showState(text, tone) {
  const state = document.getElementById("state");
  if (state.textContent !== text) Object.assign(state, { textContent: text, className: tone });
  document.title = `${tone === "bad" ? `${text} · ` : ""}tdscache${latest ? ` on ${latest.status.node}` : ""}`;
}

function stateOf({ status, backend_problem }) {
  if (backend_problem) return ["Backend unreachable", "bad"];
  if (!status.backend.platform) return ["Connecting to the backend", "miss"];
  if (status.bypass) return ["Bypassed", "miss"];
  return status.observe ? ["Observing", "miss"] : ["Live", "hit"];
}

let asked = 0;

async function load() {
  const mine = ++asked;
  const { data, error } = await call(`api/dashboard?${new URLSearchParams(shown)}`).then((data) => ({ data }), (error) => ({ error }));
  if (mine !== asked) return; // A button has asked again, and this answer may be from before its change.
  document.body.classList.toggle("stale", !data);
  if (!data) return showState(`${error.message}, retrying`, "bad");
  latest = data;
  showRange();
  for (const panel of panels) panel(data);
  showState(...stateOf(data));
}

async function poll() {
  try {
    if (!document.hidden || !latest) await load();
  } finally {
    setTimeout(poll, pollInterval);
  }
}

document.getElementById("range").onchange = showRange;
onActions(load);
onMore(load);
onDetail(() => latest.status.observe);
poll();
