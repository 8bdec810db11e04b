/** The ways of giving data that suit a spec. The first is shown at the start. */

import type { Column, Spec } from "../../src/index.ts";
import type { Panel } from "../job.ts";
import { filePanel } from "./file.ts";
import { formPanel } from "./form.ts";
import { imagePanel } from "./image.ts";
import { numbersPanel } from "./numbers.ts";
import { padPanel } from "./pad.ts";
import { geometry } from "./pixels.ts";

/** Nobody would fill in more. */
const MAX_FIELDS = 200;

/** The names are those that the command line looks for. */
function textColumns(count: number): Column[] {
  return ["text", "text_pair"].slice(0, count).map((name) => {
    return { name, type: "text", needed: true, categories: [], lenient: false, range: null };
  });
}

export function panels(spec: Spec, pad: boolean): Panel[] {
  const columns = spec.texts ? textColumns(spec.texts) : spec.columns;
  const [shape, range] = [geometry(spec), spec.arguments[0]?.range];
  const small = columns && columns.filter(({ needed }) => needed).length <= MAX_FIELDS;
  return [
    shape && pad ? padPanel(shape) : null,
    shape && range ? imagePanel(shape, range) : null,
    small ? formPanel(columns) : null,
    columns ? filePanel(columns) : null,
    // A matrix may be a grey picture or a sequence.
    !columns && !pad ? numbersPanel(spec.arguments) : null,
  ].filter((panel) => panel !== null);
}
