import { call } from "./api.js";
import { button, copyable, empty, h, muted, onAction, pair, prose } from "./dom.js";
import { count, counted, duration, percent } from "./format.js";

const dialog = document.getElementById("detail");
const body = document.getElementById("detail-body");

export const detailButton = (hash, command) => button("link", "Details", { action: "detail", hash }, `Details of ${command.slice(0, 80)}`);

function reason(r) {
  const settled = r.applied ? "This has been dealt with since." : "Nothing to change.";
  return h("li", "",
    pair(h("span", "", h("span", `tag ${r.cure ? "miss" : "other"}`, r.cause), " ", muted(counted(r.requests, "run"))), h("b", "", duration(r.lost_ms))),
    r.explanation && h("p", "muted", `Because ${r.explanation}.`),
    r.subject && h("code", "", r.subject),
    prose(r.cure || settled));
}

function describe(q, observing) {
  const fact = (name, value) => value && h("div", "", h("dt", "", name), h("dd", "", value));
  const would = observing ? "Would-be hits" : "Hits";
  return [
    copyable(q.command, "Copy the query"),
    q.cut && h("p", "notice miss", "The text is cut here: history keeps its first 8,000 bytes."),
    h("p", "muted", "This is the last run. Runs that differ only in their literals are counted with it. Parameters' values are never kept."),
    h("dl", "facts",
      fact("Runs", count(q.runs)), fact(would, `${count(q.hits)} (${percent(q.hits / q.runs)})`),
      fact(observing ? "Would save" : "Saved", duration(q.saved_ms)), fact("Spent", duration(q.spent_ms)),
      fact("Database", q.databases?.join(", ")), fact("Login", q.logins?.join(", ")),
      fact("Application", q.applications?.join(", ")), fact("Policy", q.policies?.join(", ")), fact("query_hash", q.hash)),
    h("h3", "", "Tables"),
    q.tables?.length ? h("code", "", q.tables.join(", ")) : muted("None is known."),
    h("h3", "", "Why it missed"),
    q.reasons ? h("ol", "list", ...q.reasons.map(reason)) : empty("It has not missed among the recent requests."),
  ];
}

// The details are read once, so that they hold still while they are read and copied.
export function onDetail(observing) {
  onAction("detail", async ({ hash }) => {
    const waiting = empty("Loading…");
    body.replaceChildren(waiting);
    dialog.showModal();
    const parts = await call(`api/dashboard/query?${new URLSearchParams({ hash })}`).then(
      (q) => describe(q, observing()),
      (error) => [h("p", "notice bad", `${error.message}.`)]);
    waiting.replaceWith(...parts.filter(Boolean));
  });
}
