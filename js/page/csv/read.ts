/** A CSV file as a batch, with what is wrong in each bad row. */

import { quoted } from "../../src/errors.ts";
import type { Column, Values } from "../../src/index.ts";
import { plural } from "../dom.ts";
import { InputError, type Job, type Rows } from "../job.ts";
import { isNumeric, isUnknown, parser } from "./cells.ts";
import { decode, type Sheet, sheet } from "./layout.ts";
import { decimalMark, type Mark } from "./numbers.ts";

const TOTAL = /^((grand )?total[es]?|sum(me|a)?|gesamt(ergebnis)?|average|mean):?$/i;
/** No model takes an array as a cell, so a row with one gets a stand-in. */
const REFUSED: Values = [];

export interface Reading {
  encoding: string;
  /** With null, the file's numbers must show it. */
  mark: Mark | null;
}

type Refuse = (sample: number, place: number, cause: string) => void;

/** A model that takes gaps would otherwise score a footnote, or a row of totals. */
function checkRows(
  { body, names, places, delimiter }: Sheet,
  columns: Column[],
  refuse: Refuse,
): void {
  const read = places.filter((place) => place !== null);
  for (const [sample, { cells }] of body.entries()) {
    if (cells.length < names.length) {
      const cause = `is absent: the row has ${cells.length} of ${names.length} cells`;
      refuse(sample, cells.length, `${cause}. Keep an empty cell for each gap`);
    } else if (cells.slice(names.length).some(Boolean)) {
      const fix = `Put quotes around a cell that holds ${JSON.stringify(delimiter)}`;
      refuse(sample, names.length, `is beyond the table's ${names.length}. ${fix}`);
    } else if (read.length > 1 && !read.some((place) => cells[place])) {
      refuse(
        sample,
        cells.findIndex(Boolean),
        "holds text in a row that is otherwise empty, like a note. Remove or fill it",
      );
    }
  }
  const last = body.at(-1)?.cells ?? [];
  const place = last.findIndex(Boolean);
  if (
    TOTAL.test(last[place] ?? "") &&
    (columns[places.indexOf(place)]?.type ?? "number") === "number"
  ) {
    refuse(body.length - 1, place, "marks a row of totals, which is no sample. Remove it");
  }
}

export function readCsv(
  bytes: Uint8Array,
  columns: Column[],
  reading: Reading,
): Job & { rows: Rows } {
  const found = sheet(decode(bytes, reading.encoding), columns);
  const { body, names, places, delimiter, notes } = found;
  if (body.length === 0)
    throw new InputError("The file has a header and no samples. Add a row for each.");
  const faults = new Map<number, string>();
  const called = (place: number) => (names[place] ? quoted(names[place]) : place + 1);
  const refuse: Refuse = (sample, place, cause) => {
    // A row keeps its first fault, since later ones may follow from it.
    if (!faults.has(sample))
      faults.set(sample, `Row ${body[sample]?.number}, column ${called(place)} ${cause}.`);
  };
  checkRows(found, columns, refuse);

  // The cells of a ragged row are out of place, so they show nothing of how numbers are written.
  const whole = body.filter((_, sample) => !faults.has(sample));
  const numbers = columns.flatMap((column, index) => {
    const place = places[index] ?? null;
    return place !== null && isNumeric(column) ? whole.map(({ cells }) => cells[place] ?? "") : [];
  });
  const mark = reading.mark ?? decimalMark(numbers, delimiter);
  if (mark === "," && !reading.mark)
    notes.push("The file has decimal commas, so 1.234 is read as 1234.");

  const batch = body.map((): Values[] => []);
  for (const [index, column] of columns.entries()) {
    const [place, parse, unknown] = [places[index] ?? null, parser(column, mark), [] as number[]];
    for (const [sample, { cells, number }] of body.entries()) {
      const parsed = place === null ? { value: null } : parse(cells[place] ?? "");
      if ("wrong" in parsed) refuse(sample, place ?? 0, parsed.wrong);
      else if (!faults.has(sample) && isUnknown(column, parsed.value)) unknown.push(number);
      batch[sample]?.push("value" in parsed ? parsed.value : null);
    }
    if (unknown.length > 0) {
      notes.push(
        `Column ${called(place ?? 0)} has a category that the model was not fitted on in ` +
          `${plural(unknown.length, "row")}, from row ${unknown[0]}. The model allows that.`,
      );
    }
  }
  for (const sample of faults.keys()) batch[sample]?.fill(REFUSED);

  const carried = names.flatMap((name, place) =>
    name && !places.includes(place)
      ? [{ name, cells: body.map(({ cells }) => cells[place] ?? "") }]
      : [],
  );
  const rows = {
    numbers: body.map(({ number }) => number),
    carried,
    faults,
    delimiter,
    decimalComma: mark === ",",
  };
  return { batch, rows, notes };
}
