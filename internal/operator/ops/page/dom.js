// Strings become text nodes here, and nowhere else do they enter the page.

export function h(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// fill leaves a part alone while the reader has text selected in it, or has reached it by keyboard.
export function fill(id, ...children) {
  const part = document.getElementById(id);
  const selection = getSelection();
  const selected = !selection.isCollapsed && part.contains(selection.anchorNode);
  if (!selected && !part.querySelector(":focus-visible")) part.replaceChildren(...children);
}

export function meter(share, tone) {
  const bar = h("span");
  bar.style.width = share > 0 ? `max(3px, ${Math.min(share, 1) * 100}%)` : "0";
  return h("div", `meter ${tone}`, bar);
}

export function table(labels, rows) {
  const cell = (content, i) => {
    const td = h("td", "", content);
    td.dataset.label = labels[i];
    return td;
  };
  return h("table", "",
    h("thead", "", h("tr", "", ...labels.map((label) => h("th", "", label)))),
    h("tbody", "", ...rows.map((row) => h("tr", "", ...row.map(cell)))));
}

const expanded = new Set();

// sql shows a statement's start, and all of it after a click. The key keeps it open across refreshes.
export function sql(key, text, className = "") {
  const code = h("code", `sql ${className}`, text);
  Object.assign(code, { role: "button", tabIndex: 0, ariaExpanded: expanded.has(key) });
  code.onclick = () => {
    if (!getSelection().isCollapsed) return;
    if (!expanded.delete(key)) expanded.add(key);
    code.ariaExpanded = expanded.has(key);
  };
  code.onkeydown = (event) => event.key === "Enter" && code.click();
  return code;
}
