/** Many samples of a table or of text, from a CSV file. */

import { readable } from "../../src/errors.ts";
import type { Column } from "../../src/index.ts";
import type { Mark } from "../csv/numbers.ts";
import { readCsv } from "../csv/read.ts";
import { element, field, select, shown } from "../dom.ts";
import { InputError, type Panel } from "../job.ts";

/** Its cells take some thirty times as much memory. */
const MAX_BYTES = 32e6;
const NAMES_SHOWN = 30;

function expected(columns: Column[]): string {
  const names = columns.flatMap(({ name, needed }) =>
    needed && name !== null ? [shown(name)] : [],
  );
  if (names.length === 0)
    return `A row for each sample, with the model's ${columns.length} columns in their order.`;
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "";
  return `Its header must name ${names.slice(0, NAMES_SHOWN).join(", ")}${more}. Other columns stay in this browser, and are copied to the results.`;
}

export function filePanel(columns: Column[]): Panel {
  const picker = element("input", { type: "file", accept: ".csv,.tsv,.txt,text/csv" });
  const encoding = select([
    ["utf-8", "UTF-8"],
    ["windows-1252", "Windows-1252 (Excel's plain CSV)"],
    ["utf-16le", "UTF-16 (Excel's Unicode text)"],
  ]);
  const mark = select([
    ["", "As the file's numbers show"],
    [".", "Point: 1.5"],
    [",", "Comma: 1,5"],
  ]);
  const settings = element(
    "div",
    { class: "fields" },
    field("Encoding", encoding),
    field("Decimal mark", mark),
  );
  return {
    title: "CSV file",
    action: "Encrypt and predict",
    content: [
      field("CSV file", picker, expected(columns)),
      element("details", {}, element("summary", {}, "How the file is written"), settings),
    ],
    async read() {
      const file = picker.files?.[0];
      if (!file) throw new InputError("Choose a CSV file first.", picker);
      if (file.size > MAX_BYTES) {
        throw new InputError(
          `The file has ${readable(file.size)}, and the limit is ${readable(MAX_BYTES)}. Split it.`,
          picker,
        );
      }
      const bytes = await file.arrayBuffer().catch(() => {
        throw new InputError(
          "The file has changed or gone since it was chosen. Choose it again.",
          picker,
        );
      });
      return readCsv(new Uint8Array(bytes), columns, {
        encoding: encoding.value,
        mark: (mark.value || null) as Mark | null,
      });
    },
  };
}
