// Builds and updates the document. Job ids and errors hold users' text, so everything reaches the page as a text
// node or an attribute's value, never as markup.

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(tag: string, attributes: Record<string, string | undefined>, ...children: Content[]) => HTMLElement} */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== ""));
  return node;
}

/** @type {(className: string, ...children: Content[]) => HTMLElement} */
export const span = (className, ...children) => element("span", { class: className }, ...children);

/**
 * Makes the children of `parent` look like `wanted`, and touches only what differs. Replacing them would clear
 * the reader's selection every second. A child is matched by its `data-key`, or else by its place.
 * @type {(parent: Node, wanted: Content[]) => void}
 */
export function update(parent, wanted) {
  /** @type {(node: Node, index: number) => string} */
  const keyOf = (node, index) =>
    `${node.nodeName} ${(node instanceof HTMLElement && node.dataset.key) || index}`;
  const unmatched = new Set(parent.childNodes);
  const byKey = new Map([...unmatched].map((node, index) => [keyOf(node, index), node]));
  const children = wanted.map((content, index) => {
    const fresh = typeof content === "string" ? new Text(content) : content;
    const old = byKey.get(keyOf(fresh, index));
    return old && unmatched.delete(old) ? updateNode(old, fresh) : fresh;
  });
  for (const node of unmatched) node.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** @type {(old: Node, fresh: Node) => Node} */
function updateNode(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    update(old, [...fresh.childNodes]);
  } else {
    old.nodeValue = fresh.nodeValue;
  }
  return old;
}

/** @type {(id: string, columns: Column[], rows: Row[], footnote: string) => void} */
export function showTable(id, columns, rows, footnote) {
  /** @type {(...content: Content[]) => HTMLElement} */
  const across = (...content) => element("td", { colspan: `${columns.length}` }, ...content);
  const head = element(
    "thead",
    {},
    element("tr", {}, ...columns.map(([heading]) => element("th", {}, heading))),
  );
  const bodies = rows.map(({ key, cells, notes = [] }) => {
    const line = cells.map((cell, index) => element("td", { "data-label": columns[index][1] }, cell));
    const note = notes.length ? element("tr", { class: "note" }, across(...notes)) : "";
    return element("tbody", { "data-key": key }, element("tr", {}, ...line), note);
  });
  const foot = element("tfoot", { class: "quiet", "data-key": "foot" }, element("tr", {}, across(footnote)));
  update(byId(id), [...(rows.length ? [head] : []), ...bodies, ...(footnote ? [foot] : [])]);
}

/** @type {(colour: string, meaning: string, className?: string) => HTMLElement} */
export function legendEntry(colour, meaning, className = "") {
  const swatch = element("span", { class: `swatch ${className}`, style: `background-color: ${colour}` });
  return element("span", {}, swatch, meaning);
}
