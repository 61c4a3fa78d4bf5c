import { button, h, keyed, muted, onAction } from "./dom.js";
import { count } from "./format.js";

const longest = 1000;

// shown is how many rows of each list the page shows, and asks the proxy for.
export const shown = { queries: 10, advice: 4, reasons: 7, tables: 8, databases: 6 };

// more says where a list is cut, and offers the rest.
export function more(list, total) {
  if (total <= shown[list]) return null;
  const further = shown[list] < longest ? button("", "Show more", { action: "more", list }, `Show more ${list}`) : muted("The page lists no more.");
  return keyed("more", h("p", "more", muted(`${count(shown[list])} of ${count(total)}`), further));
}

export function onMore(reload) {
  onAction("more", async ({ list }, pressed) => {
    const card = pressed.closest(".card");
    shown[list] = Math.min(longest, shown[list] * 4);
    await reload();
    // At the end of the list the button goes, and the keyboard's place must not go with it.
    if (!pressed.isConnected && document.activeElement === document.body) card.focus({ preventScroll: true });
  });
}
