import { fill, h, meter, sql, table } from "./dom.js";
import { age, bytes, count, counted, duration, none, percent } from "./format.js";

const shownReasons = 7;

const empty = (text) => h("p", "empty", text);
const pair = (left, right) => h("div", "pair", left, right);
const muted = (text) => h("span", "muted", text);
const ago = (data, time) => age(Date.parse(data.now) - Date.parse(time));

function facts({ status }) {
  const fact = (name, value) => h("li", "", `${name} `, h("b", "", value));
  document.title = `tdscache on ${status.node}`;
  fill("facts",
    fact("Node", status.node),
    Object.assign(fact("Backend", status.backend.address), { title: status.backend.platform ?? "" }),
    fact("Up", age(status.uptime_seconds * 1000)),
    fact("Sessions", count(status.sessions)));
  fill("history", `Version ${status.version} · ${bytes(status.history.bytes)} of history`);
}

function notices({ status, recent }) {
  const { observed, history } = status;
  const all = [
    [!status.backend.platform, "bad", "The monitor has not logged in to the backend. Nothing is cached until it can: see the log."],
    [status.bypass, "miss", "The bypass switch is on: nothing is served from the cache."],
    [observed, "miss", "Observing: every request is relayed, and compared with what the cache would have answered."],
    [observed?.differences, "bad", `${counted(observed?.differences ?? 0, "would-be hit")} differed from the backend's answer: see the log.`],
    [status.audits.differences, "bad", `${counted(status.audits.differences, "audited hit")} differed from the backend's answer, and a change source was dropped: see the tables below, and the log.`],
    [!history.durable, "miss", "History is kept in memory only: see the log."],
    [history.rows_dropped, "miss", `History has dropped ${counted(history.rows_dropped, "request")}.`],
    [status.refresh?.problem, "miss", `The last refresh did not warm its entry: ${status.refresh?.problem}`],
    [recent.problem, "bad", recent.problem],
  ];
  fill("notices", ...all.filter(([applies]) => applies).map(([, tone, text]) => h("p", `notice ${tone}`, text)));
}

export function figures({ status }, { total, minutes }) {
  const figure = (tone, name, value, note) => h("div", `card ${tone}`, h("dt", "", name), h("dd", "", value), h("dd", "", note));
  const { hit, miss, not_applicable } = status.requests;
  const { observed, refresh } = status;
  const hits = observed?.hits ?? hit;
  const cacheable = hits + miss;
  const saved = (observed ?? status).backend_time_saved_ms;
  const cost = status.proxy_cost;
  const time = (ms) => (ms ? `${ms < 0 ? "−" : ""}${duration(Math.abs(ms))}` : "0 s");
  const all = hit + miss + not_applicable;
  fill("figures",
    figure("hit", observed ? "Would-be hit rate" : "Hit rate", percent(hits / cacheable), `${count(hits)} of ${count(cacheable)} cacheable`),
    figure("", observed ? "Backend time at stake, net" : "Backend time saved, net", time(saved - cost.time_ms),
      `${time(saved)} by hits, less ${time(cost.time_ms)} for the proxy's ${counted(cost.requests, "request")}`),
    figure("", "Median hit", duration(total.hit.median), total.miss.n ? `a miss ${duration(total.miss.median)}, over ${minutes} min` : `over ${minutes} min`),
    figure("", "Requests", count(all), `${count(all - cacheable)} not cacheable`),
    ...(refresh ? [figure("", "Refreshes", count(refresh.stored),
      `${count(refresh.used)} used, for ${time(refresh.backend_time_ms)} of backend time; ${count(refresh.watched)} watched`)] : []));
}

function queries(data) {
  const { requests, since, queries } = data.recent;
  fill("queries-note", requests ? `By backend time, of ${counted(requests, "request")} in the last ${ago(data, since)}` : "");
  const row = (q) => [
    sql(q.hash, q.command), count(q.runs),
    h("div", "rate", meter(q.hits / q.runs, "hit"), h("span", "", percent(q.hits / q.runs))),
    duration(q.saved_ms), duration(q.spent_ms),
  ];
  fill("queries", queries ? table(["Query", "Runs", "Hit rate", "Saved", "Spent"], queries.map(row)) : empty("No request in the last hour."));
}

function advice({ recent }) {
  const withFlags = (text) => text.split(/(--rules extended|--[a-z-]+)/).map((part, i) => (i % 2 ? h("code", "flag", part) : part));
  const item = (a) => h("li", "",
    pair(h("span", "", h("span", "tag miss", a.cause), " ", muted(counted(a.requests, "request"))), h("b", "", duration(a.lost_ms))),
    ...(a.subjects ? [h("code", "", a.subjects.join(" · "))] : []),
    h("p", "", ...withFlags(a.cure)),
    sql(a.cause, `${a.database}: ${a.example}`, "muted"));
  fill("advice", recent.advice ? h("ol", "list", ...recent.advice.map(item)) : empty("No avoidable miss among the recent requests."));
}

function reasons({ reasons }) {
  const item = (r) => Object.assign(
    h("li", "", pair(h("code", "", r.rule), h("span", "", count(r.requests))), meter(r.requests / reasons[0].requests, "other")),
    { title: r.explanation });
  fill("reasons", reasons ? h("ol", "", ...reasons.slice(0, shownReasons).map(item)) : empty("No miss yet."));
}

function tiers({ status }) {
  const item = (t) => {
    const bounded = t.capacity_bytes > 0;
    const notes = [
      bounded && counted(t.entries, "result"), bounded && `${count(t.evictions)} evicted`,
      "loads" in t && `${count(t.loads)} read back`, t.nodes && counted(t.nodes, "node"),
    ];
    const state = h("span", `tag ${t.down ? "bad" : "hit"}`, t.down ? "unreachable" : "connected");
    return h("li", "",
      pair(h("b", "", t.name[0].toUpperCase() + t.name.slice(1)), bounded ? h("span", "", bytes(t.bytes), muted(` of ${bytes(t.capacity_bytes)}`)) : state),
      ...(bounded ? [meter(t.bytes / t.capacity_bytes, "hit")] : []),
      muted(notes.filter(Boolean).join(" · ")));
  };
  fill("tiers", h("ul", "list", ...status.tiers.map(item)));
}

function source(name) {
  if (name === "log") return Object.assign(h("span", "tag miss", name), { title: "One token for the whole database: any write counts as a change" });
  return h("span", name ? "tag hit" : "tag bad", name ?? "none");
}

function tables(data) {
  const row = (t) => [
    h("div", "", h("code", "", muted(`${t.database}.`), t.name), h("p", "muted", t.problem ?? t.note ?? "")),
    source(t.source),
    t.changed ? Object.assign(h("span", "", `${ago(data, t.changed)} ago`), { title: t.changed }) : muted(t.source ? "none seen" : none),
  ];
  const part = data.table_count > data.tables?.length ? `${count(data.tables.length)} of ${count(data.table_count)}, as` : "As";
  fill("tables-note", `${part} seen by this proxy when a query reads them`);
  fill("tables", data.tables ? table(["Table", "Change source", "Last change"], data.tables.map(row)) : empty("No cacheable query has read a table yet."));
}

export const panels = [facts, notices, queries, advice, reasons, tiers, tables];
