import { detailButton } from "./detail.js";
import { button, empty, fill, h, keyed, meter, muted, pair, prose, table } from "./dom.js";
import { whatIf } from "./figures.js";
import { age, bytes, count, counted, duration, none, percent } from "./format.js";
import { more, shown } from "./lists.js";
import { clientAddress, databases, start } from "./setup.js";

const ago = (data, time) => age(Date.parse(data.now) - Date.parse(time));

function facts(data) {
  const { status } = data;
  const fact = (name, value) => h("li", "", `${name} `, h("b", "", value));
  fill("facts",
    fact("Node", status.node),
    fact("Clients connect to", clientAddress(data)),
    Object.assign(fact("Backend", status.backend.address), { title: status.backend.platform ?? "" }),
    fact("Up", age(status.uptime_seconds * 1000)),
    fact("Sessions", count(status.sessions)));
  fill("history", `Version ${status.version} · ${bytes(status.history.bytes)} of history`);
}

function controls({ status }) {
  fill("controls",
    status.bypass ? button("primary", "Resume", { action: "resume" }) : button("", "Bypass", { action: "bypass" }),
    button("", "Reload config", { action: "reload" }));
}

function notices({ status, recent, backend_problem }) {
  const { observed, history } = status;
  const all = [
    [backend_problem, "bad", `The monitor cannot query the backend at ${status.backend.address}: ${backend_problem}`],
    [!backend_problem && !status.backend.platform, "bad", "The monitor has not logged in to the backend. Nothing is cached until it can: see the log."],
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

function queries(data) {
  const { requests, since, queries, query_count } = data.recent;
  fill("queries-note", requests ? `By backend time, of ${counted(requests, "request")} in the last ${ago(data, since)}` : "");
  const row = (q) => ({ key: q.hash, cells: [
    h("div", "", h("code", "sql", q.command), h("p", "under", detailButton(q.hash, q.command), q.cause && muted(`Misses: ${q.cause}`))),
    count(q.runs),
    h("div", "rate", meter(q.hits / q.runs, "hit"), h("span", "", percent(q.hits / q.runs))),
    duration(q.saved_ms), duration(q.spent_ms),
  ] });
  const labels = data.status.observe ? ["Query", "Runs", "Would hit", "Would save", "Spent"] : ["Query", "Runs", "Hit rate", "Saved", "Spent"];
  fill("queries", queries ? table(labels, queries.map(row)) : empty("No request in the last hour."), more("queries", query_count));
}

function advice({ recent }) {
  const item = (a) => keyed(`${a.cause} ${a.cure}`, h("li", "",
    pair(h("span", "", h("span", "tag miss", a.cause), " ", muted(counted(a.requests, "request"))), h("b", "", duration(a.lost_ms))),
    h("code", "", a.subjects?.join(" · "), a.more_subjects ? muted(` and ${count(a.more_subjects)} more`) : null),
    prose(a.cure),
    h("code", "sql muted", a.example),
    h("p", "under", detailButton(a.hash, a.example), muted(`in ${a.database}`))));
  fill("advice", recent.advice ? h("ol", "list", ...recent.advice.map(item)) : empty("No avoidable miss among the recent requests."),
    more("advice", recent.advice_count));
}

function reasons({ reasons }) {
  const item = (r) => Object.assign(
    h("li", "", pair(h("code", "", r.rule), h("span", "", count(r.requests))), meter(r.requests / reasons[0].requests, "other")),
    { title: r.explanation });
  fill("reasons", reasons ? h("ol", "", ...reasons.slice(0, shown.reasons).map(item)) : empty("No miss yet."), more("reasons", reasons?.length ?? 0));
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
  const row = (t) => ({ key: `${t.database} ${t.quoted}`, cells: [
    h("div", "", h("code", "", muted(`${t.database}.`), t.name), h("p", "muted", t.problem ?? t.note)),
    source(t.source),
    t.changed ? Object.assign(h("span", "", `${ago(data, t.changed)} ago`), { title: t.changed }) : muted(t.source ? "none seen" : none),
    button("", "Clear", { action: "clear", database: t.database, table: t.name, quoted: t.quoted }, `Clear table ${t.name} in ${t.database}`),
  ] });
  fill("tables", data.tables ? table(["Table", "Change source", "Last change", "Results"], data.tables.map(row)) : empty("No cacheable query has read a table yet."),
    more("tables", data.table_count));
}

export const panels = [facts, controls, notices, start, whatIf, queries, advice, reasons, databases, tiers, tables];
