/** One sample of any tensors, as JSON. */

import { quoted } from "../../src/errors.ts";
import type { Argument, Values } from "../../src/index.ts";
import { element, field, shown } from "../dom.ts";
import { between, InputError, type Panel } from "../job.ts";

export function numbersPanel(wanted: Argument[]): Panel {
  const boxes = wanted.map((argument) => {
    return {
      ...argument,
      box: element("textarea", { rows: "4", autocomplete: "off", spellcheck: "false" }),
    };
  });
  return {
    title: "Numbers",
    action: "Encrypt and predict",
    content: boxes.map(({ name, shape, range, box }) => {
      const within = range ? `, from ${between(range)}` : "";
      return field(
        shown(name),
        box,
        `A JSON array of shape ${shape.join(" × ") || 1}${within}. It may be flat.`,
      );
    }),
    read() {
      const parsed = boxes.map(({ name, box }): [string, Values[]] => {
        try {
          return [name, [JSON.parse(box.value)]];
        } catch {
          throw new InputError(
            `Input ${quoted(name)} is not JSON. Write it like [1, 2.5, 3].`,
            box,
          );
        }
      });
      return { batch: Object.fromEntries(parsed) };
    },
  };
}
