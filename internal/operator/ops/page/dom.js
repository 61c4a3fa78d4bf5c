// Strings become text nodes or attribute values here, and nowhere else do they enter the page.

// h leaves out the children that are false, null or undefined.
export function h(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...present(children));
  return element;
}

const present = (children) => children.filter((child) => child || child === 0);

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// keyed says what an element stands for, so that it stays the same element when its list is reordered.
export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

// button makes one that onAction serves. Its data are all that the handler gets, since fill keeps the old element and not the new one.
export function button(className, text, data, label) {
  const element = Object.assign(h("button", className, text), { type: "button" });
  Object.assign(element.dataset, data);
  if (label) element.ariaLabel = label;
  return element;
}

export function onAction(action, handle) {
  document.addEventListener("click", ({ target }) => {
    const pressed = target.closest(`button[data-action="${action}"]`);
    if (pressed) handle({ ...pressed.dataset }, pressed);
  });
}

// fill changes a part in place, so that focus and scrolling are kept. It waits while a pointer is down, because
// a row that moved would take the click elsewhere. It also waits while text in the part is selected, and then says so.
export function fill(id, ...children) {
  waiting.set(document.getElementById(id), h("div", "", ...children));
  flush();
}

const waiting = new Map();
let pointerDown = false;

function flush() {
  if (pointerDown) return;
  const selection = getSelection();
  for (const [part, wanted] of waiting) {
    const selected = !selection.isCollapsed && selection.containsNode(part, true);
    if (part.toggleAttribute("data-paused", selected)) continue;
    waiting.delete(part);
    matchChildren(part, wanted);
  }
}

document.addEventListener("selectionchange", flush);
document.addEventListener("pointerdown", (event) => (pointerDown = event.button === 0));
for (const name of ["pointerup", "pointercancel", "contextmenu", "keydown"]) {
  // The click comes just after pointerup, and must find the page as it was.
  document.addEventListener(name, () => setTimeout(() => {
    pointerDown = false;
    flush();
  }));
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function matchChildren(parent, wanted) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const nodes = [...wanted.childNodes].map((node) => {
    const old = unused.get(identity(node))?.shift();
    return old ? match(old, node) : node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // Moving an element takes the focus out of it, so the others move around that one.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function match(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (name === "style") old.style.cssText = value; // The content security policy refuses it as an attribute.
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  matchChildren(old, node);
  return old;
}

export function meter(share, tone) {
  const bar = h("span");
  bar.style.width = share > 0 ? `max(3px, ${Math.min(share, 1) * 100}%)` : "0";
  return h("div", `meter ${tone}`, bar);
}

// table takes rows of { key, cells }.
export function table(labels, rows) {
  const cell = (content, i) => {
    const td = h("td", "", content);
    td.dataset.label = labels[i];
    return td;
  };
  return h("table", "",
    h("thead", "", h("tr", "", ...labels.map((label) => h("th", "", label)))),
    h("tbody", "", ...rows.map(({ key, cells }) => keyed(key, h("tr", "", ...cells.map(cell))))));
}

export const empty = (text) => h("p", "empty", text);
export const pair = (left, right) => h("div", "pair", left, right);
export const muted = (text) => h("span", "muted", text);

// prose sets the flags in a sentence as code.
export const prose = (text) => h("p", "", ...text.split(/(--rules extended|--[a-z-]+)/).map((part, i) => (i % 2 ? h("code", "flag", part) : part)));

export const copyable = (text, label) => h("div", "copyable", h("pre", "", text), button("", "Copy", { action: "copy" }, label));

// The Clipboard API exists only under HTTPS or on localhost, and this page is often served otherwise.
onAction("copy", (_, pressed) => {
  getSelection().selectAllChildren(pressed.previousElementSibling);
  if (!document.execCommand("copy")) return; // The text stays selected, for the reader to copy.
  getSelection().removeAllRanges();
  pressed.textContent = "Copied";
  setTimeout(() => (pressed.textContent = "Copy"), 2000);
});
