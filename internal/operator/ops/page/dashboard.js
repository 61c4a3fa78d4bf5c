import { Chart, shareScale, timeScale } from "./chart.js";
import { figures, panels } from "./panels.js";

const pollInterval = 2000;
const fetchTimeout = 10_000;
const pointsShown = 60;
const outcomes = ["hit", "miss", "not_applicable"];

const charts = [
  new Chart("rate-chart", shareScale, [
    { name: "Of cacheable", tone: "hit", area: true, value: (p) => p.hit.n / (p.hit.n + p.miss.n) },
    { name: "Of all requests", tone: "other", value: (p) => p.hit.n / (p.hit.n + p.miss.n + p.not_applicable.n) },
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
  return Object.fromEntries(outcomes.map((outcome) => {
    const of = (read) => points.reduce((total, p) => total + (read(p[outcome]) ?? 0), 0);
    const n = of((part) => part.n);
    const buckets = Array.from({ length: bounds.length + 1 }, (_, i) => of((part) => part.buckets?.[i]));
    return [outcome, { n, median: median(n, of((part) => part.ms), buckets, bounds) }];
  }));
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
  const shown = view(latest);
  figures(latest, shown);
  for (const chart of charts) chart.show(shown);
}

function showState(text, tone) {
  const state = document.getElementById("state");
  if (state.textContent !== text) Object.assign(state, { textContent: text, className: tone });
  document.body.classList.toggle("stale", tone === "bad");
}

async function load() {
  // fetch refuses an address with a password, and location.href may hold the token as one.
  const address = new URL("api/dashboard", location.origin + location.pathname);
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(fetchTimeout) });
    if (response.ok) return await response.json();
    showState(response.status === 401 ? "The token was refused" : `Error ${response.status}`, "bad");
  } catch {
    showState("No answer, retrying", "bad");
  }
}

async function poll() {
  const data = document.hidden && latest ? undefined : await load();
  setTimeout(poll, pollInterval);
  if (!data) return;
  latest = data;
  showRange();
  for (const panel of panels) panel(data);
  showState("Live", "hit");
}

document.getElementById("range").onchange = showRange;
poll();
