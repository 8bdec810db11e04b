/** Makes elements. A string always becomes a text node, so no name or label is ever markup. */

type Child = Node | string | null;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== null));
  return made;
}

export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind;
}

let fields = 0;

/** A control with its label, and perhaps a hint below it. */
export function field(label: string, control: HTMLElement, hint = ""): HTMLElement {
  control.id = `field-${fields++}`;
  const help = hint ? element("small", { id: `${control.id}-hint` }, hint) : null;
  if (help) control.setAttribute("aria-describedby", help.id);
  const wide = control.matches("textarea, [type=file]") ? " wide" : "";
  return element(
    "div",
    { class: `field${wide}` },
    element("label", { for: control.id }, label),
    control,
    help,
  );
}

/** Each option is a value and its text. */
export function select(options: [string, string][]): HTMLSelectElement {
  const made = element("select");
  for (const [value, text] of options) made.append(element("option", { value }, text));
  return made;
}

export function context(canvas: HTMLCanvasElement): CanvasRenderingContext2D {
  return canvas.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D;
}

/** A link that saves what `make` gives, which is called only then. */
export function download(text: string, name: string, make: () => Blob): HTMLElement {
  const button = element("button", { type: "button", class: "quiet" }, text);
  button.onclick = () => {
    const href = URL.createObjectURL(make());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return button;
}

/** A value as text, without the marks that would reorder the words around it. */
export function shown(value: unknown): string {
  return String(value).replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
