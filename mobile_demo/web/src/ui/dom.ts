/** Making elements. Strings become text nodes, and no markup is ever parsed, so a title stays text. */

export type Child = Node | string | false | null | undefined | readonly Child[];
type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;

function nodes(children: readonly Child[]): (Node | string)[] {
  return children.flatMap((child) => (Array.isArray(child) ? nodes(child) : (child as Node | string) || []));
}

function withAttributes<T extends Element>(element: T, attributes: Attributes): T {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  return element;
}

/** In place of the attributes, a string gives the classes. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes | string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const all = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  const element = withAttributes(document.createElement(tag), all);
  element.append(...nodes(children));
  return element;
}

export function svg(tag: string, attributes: Attributes, ...children: SVGElement[]): SVGElement {
  const element = withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  element.append(...children);
  return element;
}

/**
 * Replaces the children. Those that stay are not touched, and so keep the focus. If the focused control goes,
 * the focus passes to the new one with its `data-key`, or else to the nearest heading.
 */
export function fill(parent: HTMLElement, ...children: Child[]): void {
  const focused = document.activeElement as HTMLElement | null;
  const wanted = nodes(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const staying = new Set(wanted);
  for (const child of [...parent.childNodes]) if (!staying.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  if (!focused || focused.isConnected) return;
  const heir =
    [...parent.querySelectorAll<HTMLElement>("[data-key]")].find(
      (each) => each.dataset.key === focused.dataset.key,
    ) ??
    parent.querySelector<HTMLElement>("h1, h2") ??
    document.querySelector("h1");
  if (heir) focus(heir);
}

/** Even a heading, which then stays out of the order of tabbing. */
export function focus(element: HTMLElement): void {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}
