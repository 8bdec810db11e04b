/** One sample of a table or of text, typed in. */

import type { Cell, Column } from "../../src/index.ts";
import { isUnknown, type Parsed, parser } from "../csv/cells.ts";
import { element, field, select, shown } from "../dom.ts";
import { between, called, InputError, type Panel } from "../job.ts";

interface Entry {
  control?: HTMLElement;
  content: HTMLElement[];
  read(): Parsed;
}

let lists = 0;

function entry(column: Column, index: number): Entry {
  if (!column.needed) return { content: [], read: () => ({ value: null }) };
  const label = shown(column.name || `Column ${index + 1}`);
  const known = column.categories.filter((category) => category !== null);
  // JSON rounds a long code, so that has to be typed.
  const exact = known.every((x) => typeof x !== "number" || Math.abs(x) <= Number.MAX_SAFE_INTEGER);
  if (column.type === "category" && !column.lenient && exact) {
    const control = select([
      ["", "(empty)"],
      ...known.map((x, at): [string, string] => [`${at}`, shown(x)]),
    ]);
    const read = () => ({
      value: control.value ? (known[Number(control.value)] ?? null) : (column.marker ?? null),
    });
    return { control, content: [field(label, control)], read };
  }
  // Neither a spelling service nor the browser's history of forms should get private data.
  const discreet = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  if (column.type === "text") {
    const control = element("textarea", { rows: "4", ...discreet });
    return { control, content: [field(label, control)], read: () => ({ value: control.value }) };
  }
  const control = element("input", { type: "text", ...discreet });
  const range = column.range ? `From ${between(column.range)}` : "A number";
  const content = [
    field(label, control, column.type === "number" ? range : "Choose a category, or type one"),
  ];
  if (column.type === "category" && exact) {
    const list = element("datalist", { id: `list-${lists++}` });
    for (const category of known) list.append(element("option", { value: String(category) }));
    control.setAttribute("list", list.id);
    content.push(list);
  }
  const read = (): Parsed => {
    const text = control.value.trim();
    if (!text) return { value: column.marker ?? null };
    const parsed = parser(column, text.includes(",") ? null : ".")(text);
    const ambiguous = "wrong" in parsed && parsed.wrong.startsWith("is ambiguous");
    return ambiguous
      ? { wrong: "could have a decimal comma or a comma for thousands. Write it without one" }
      : parsed;
  };
  return { control, content, read };
}

export function formPanel(columns: Column[]): Panel {
  const entries = columns.map(entry);
  const prose = columns.every(({ type, needed }) => type === "text" || !needed);
  const fields = element("div", { class: "fields" }, ...entries.flatMap(({ content }) => content));
  const gaps = element("p", { class: "hint" }, "Leave a field empty if its value is not known.");
  return {
    title: prose ? "Text" : "Form",
    action: "Encrypt and predict",
    content: prose ? [fields] : [fields, gaps],
    read() {
      const notes: string[] = [];
      const row = entries.map(({ read, control }, index): Cell => {
        const [parsed, column] = [read(), columns[index] as Column];
        if ("wrong" in parsed)
          throw new InputError(`Column ${called(column, index)} ${parsed.wrong}.`, control);
        if (isUnknown(column, parsed.value)) {
          notes.push(
            `Column ${called(column, index)} has a category that the model was not fitted on. The model allows that.`,
          );
        }
        return parsed.value;
      });
      return { batch: [row], notes, controls: entries.map(({ control }) => control) };
    },
  };
}
