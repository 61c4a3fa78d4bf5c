import { fill, h, meter, muted } from "./dom.js";
import { count, counted, duration, percent } from "./format.js";

const time = (ms) => (ms ? `${ms < 0 ? "−" : ""}${duration(Math.abs(ms))}` : "0 s");

// saving is over all requests, cacheable or not, and less the proxy's own.
function saving(status) {
  const estimate = status.what_if?.scenarios[0];
  if (estimate) return { net: estimate.backend_time_saved_ms, of: status.what_if.backend_time_ms, share: status.what_if.requests ? estimate.share : NaN };
  return { net: status.net_time_saved_ms + (status.observed?.backend_time_saved_ms ?? 0), of: status.uncached_backend_time_ms };
}

export function figures({ status }, { total, minutes }) {
  const figure = (tone, name, value, note) => h("div", `card ${tone}`, h("dt", "", name), h("dd", "", value), h("dd", "", note));
  const { hit, miss, not_applicable } = status.requests;
  const { observed, refresh, proxy_cost: cost } = status;
  const hits = hit + (observed?.hits ?? 0);
  const all = hit + miss + not_applicable;
  const { net, of, share = net / of } = saving(status);
  const spent = observed ? "after the proxy's own checks" : `after ${time(cost.time_ms)} for the proxy's own requests`;
  fill("figures",
    figure(`lead ${net > 0 ? "hit" : of ? "miss" : ""}`, observed ? "Backend time it would save" : "Backend time saved", percent(share),
      of ? `${time(net)} of ${time(of)} over all queries, ${spent}` : "No request yet"),
    figure("", observed ? "Would-be hits" : "Hits", percent(hits / all), `${count(hits)} of ${counted(all, "request")}; ${count(hits + miss)} were cacheable`),
    figure("", "Median hit", duration(total.hit.median), total.miss.n ? `a miss ${duration(total.miss.median)}, over ${minutes} min` : `over ${minutes} min`),
    figure("", "Requests", count(all), `${count(all - hits - miss)} not cacheable`),
    refresh && figure("", "Refreshes", count(refresh.stored),
      `${count(refresh.used)} used, for ${time(refresh.backend_time_ms)} of backend time; ${count(refresh.watched)} watched`));
}

export function whatIf({ status: { what_if } }) {
  if (!what_if) return fill("what-if");
  const row = (s) => h("li", "",
    s.flags ? h("code", "", s.flags) : h("span", "", "As configured"), meter(s.share, "hit"),
    h("span", "", h("b", "", what_if.requests ? percent(s.share) : "–"), " ", muted(`${time(s.backend_time_saved_ms)}, ${counted(s.hits, "hit")}`)));
  fill("what-if", h("section", "card",
    h("div", "heading", h("h2", "", "What other settings would save"), h("p", "", `Share of the backend time of ${counted(what_if.requests, "request")}, net`)),
    h("ol", "scenarios", ...what_if.scenarios.map(row))));
}
