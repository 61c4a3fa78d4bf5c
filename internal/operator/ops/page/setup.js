import { button, copyable, empty, fill, h, keyed, muted, pair, prose } from "./dom.js";
import { counted, duration } from "./format.js";
import { more, shown } from "./lists.js";

// clientAddress has the comma that SQL Server's clients expect. A proxy that listens everywhere is where this page is.
export function clientAddress({ listen }) {
  const [, host, port] = listen?.[0].match(/^(.*):(\d+)$/) ?? [];
  if (!port) return undefined;
  return `${(["0.0.0.0", "[::]"].includes(host) ? location.hostname : host).replace(/[[\]]/g, "")},${port}`;
}

// start shows the steps to a first hit, until there has been one.
export function start(data) {
  const { status, databases } = data;
  if (status.requests.hit || status.observed?.hits) return fill("start");
  const on = databases?.filter((d) => d.on) ?? [];
  const step = (title, ...rest) => h("li", "", h("b", "", title), ...rest);
  const strict = !(on.length ? on : databases ?? []).every((d) => d.extended);
  fill("start", h("section", "card",
    h("div", "heading", h("h2", "", "No hit yet"), h("p", "", "Three steps to the first")),
    h("ol", "steps",
      step("Connect through the proxy",
        h("p", "", "Use your own login, with ", h("code", "flag", clientAddress(data)), " as the server."),
        copyable(`sqlcmd -S ${clientAddress(data)} -U LOGIN -d DATABASE -C -I`, "Copy the sqlcmd command")),
      step("Turn caching on",
        h("p", "", on.length ? `It is on for ${on.map((d) => d.name).join(", ")}${on.length === shown.databases ? " and maybe more, below" : ""}. In another database, run:` : "It is off in every database. In yours, run:"),
        copyable("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON;", "Copy the statement")),
      step("Run a query twice",
        prose(`It appears under Top queries, and its details say why it missed.${strict ? " Most BI tools need --rules extended." : ""} For a query that you have not run:`),
        copyable("tdscache explain --backend DSN --database DATABASE \"SELECT ...\"", "Copy the explain command")))));
}

export function databases(data) {
  const terms = (d) => [
    `${d.extended ? "extended" : "fabric"} rules`, d.max_staleness_ms ? `up to ${duration(d.max_staleness_ms)} stale` : "each hit is checked",
    d.policies && `but for ${counted(d.policies, "policy", "policies")}`,
  ];
  const item = (d) => keyed(d.name, h("li", "",
    pair(h("span", "", h("b", "", d.name), " ", h("span", `tag ${d.on ? "hit" : "other"}`, d.on ? "on" : "off")),
      h("span", "", d.on && button("", "Clear", { action: "clear", database: d.name }, `Clear database ${d.name}`))),
    (d.on || d.imposed) && muted([...(d.on ? terms(d) : []), d.imposed && `turned ${d.on ? "on" : "off"} by the config file`].filter(Boolean).join(" · "))));
  fill("databases", data.databases ? h("ul", "list", ...data.databases.map(item)) : empty("The monitor login sees no database."),
    more("databases", data.database_count));
}
