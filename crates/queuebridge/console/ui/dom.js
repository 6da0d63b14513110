// Builds elements. Text only ever becomes a text node or an attribute's value, so it cannot become markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {{[index: number]: Child, length: number}} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child || child === 0 ? [child instanceof Node ? child : String(child)] : [];
}

/**
 * A function under a name such as `onclick` becomes a listener.
 * @template {Element} T @param {T} element @param {Attributes} attributes @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Attributes} [attributes] @param {...Child} children */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/** @template {keyof SVGElementTagNameMap} K @param {K} tag @param {Attributes} [attributes] @param {...Child} children */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {Element} element @param {...Child} children */
export const fill = (element, ...children) => element.replaceChildren(...nodes(children));

/**
 * Like `fill`, for what is drawn again and again: it leaves children that would come out the same, with their focus and
 * selection, and otherwise moves the focus to the same link.
 * @param {Element} element @param {...Child} children
 */
export function update(element, ...children) {
  const fresh = [...h("div", {}, ...children).childNodes];
  const old = [...element.childNodes];
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  for (const [index, node] of fresh.entries()) {
    if (!old[index]) element.append(node);
    else if (!old[index].isEqualNode(node)) old[index].replaceWith(node);
  }
  for (const node of old.slice(fresh.length)) node.remove();
  if (focused && !element.contains(document.activeElement)) {
    [...element.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
  }
}

/** The page's policy forbids style attributes. @template {HTMLElement} T @param {T} element @param {Record<string, string>} styles */
export function styled(element, styles) {
  for (const [name, value] of Object.entries(styles)) element.style.setProperty(name, value);
  return element;
}

let lastId = 0;
export const uniqueId = () => `id-${++lastId}`;
