import { call } from "./api.js";
import { onAction } from "./dom.js";

const listed = (names) => names.join(", ");

// Each takes its button's data, and gives the question to ask, the request to send, and what to say afterwards.
const actions = {
  bypass: () => ({
    title: "Bypass the cache?", verb: "Bypass", path: "api/bypass", body: { bypass: true },
    text: "This node will send every query to the backend, which then carries the whole load. Sessions stay open, and stored results are kept. Other nodes of a fleet go on serving.",
    done: () => "Nothing is served from the cache on this node until you resume, or it restarts.",
  }),
  resume: () => ({
    title: "Resume serving?", verb: "Resume", path: "api/bypass", body: { bypass: false },
    text: "This node will answer from the cache again. If you doubt any stored results, clear them first.",
    done: () => "Serving has resumed.",
  }),
  clear: ({ database, table, quoted }) => ({
    title: table ? `Clear ${table} in ${database}?` : `Clear all of ${database}?`, verb: "Clear",
    path: "api/invalidate", body: { database, tables: table && [quoted] },
    text: `Every stored result ${table ? "that reads this table" : "of this database"} is dropped, on every node, so those queries next run on the backend. No data is changed.`,
    done: () => "The results were cleared.",
  }),
  reload: () => ({
    title: "Reload the config file?", verb: "Reload", path: "api/reload", body: {},
    text: "This node reads its config file again. Sessions stay open. If the file has a mistake, nothing changes.",
    done: ({ changed, needs_restart }) => [
      changed.length ? `Now in force: ${listed(changed)}.` : "No setting in force has changed.",
      needs_restart.length ? `These need a restart: ${listed(needs_restart)}.` : "",
    ].join(" "),
  }),
};

const dialog = document.getElementById("confirm");
const [title, text, outcome, cancel, proceed] = ["title", "text", "outcome", "cancel", "proceed"].map((part) => document.getElementById(`confirm-${part}`));

function ask(action, reload) {
  title.textContent = action.title;
  text.textContent = action.text;
  Object.assign(outcome, { textContent: "", className: "" });
  cancel.textContent = "Cancel";
  Object.assign(proceed, { textContent: action.verb, hidden: false });
  proceed.onclick = async () => {
    proceed.hidden = true;
    cancel.textContent = "Close";
    cancel.focus();
    outcome.textContent = "Sending…";
    const result = await call(action.path, action.body).then(
      (answer) => ({ textContent: action.done(answer), className: "notice hit" }),
      (error) => ({ textContent: `${error.message}.`, className: "notice bad" }));
    await reload();
    // The reader may have gone on to another question meanwhile.
    if (title.textContent === action.title && proceed.hidden) Object.assign(outcome, result);
  };
  dialog.showModal();
}

export function onActions(reload) {
  for (const [name, describe] of Object.entries(actions)) onAction(name, (data) => ask(describe(data), reload));
  onAction("close", (_, pressed) => pressed.closest("dialog").close());
}
