/** From a CSV file's bytes to its header and rows, and the place of each of the model's columns. */

import Papa from "papaparse";
import { quoted } from "../../src/errors.ts";
import type { Column } from "../../src/index.ts";
import { InputError } from "../job.ts";
import { folded } from "./cells.ts";
import { isMissing, isNumber } from "./numbers.ts";

/** In order of preference: a comma may also be part of a number. */
const DELIMITERS = ["\t", ";", "|", ","];
const ROWS_SEARCHED = 100;

export interface Row {
  /** From 1, as a spreadsheet counts. */
  number: number;
  cells: string[];
}

export interface Sheet {
  delimiter: string;
  /** The header's cells, which are empty if the file has none. */
  names: string[];
  body: Row[];
  /** For each of the model's columns, its place in a row, unless it is not read. */
  places: (number | null)[];
  notes: string[];
}

export function decode(bytes: Uint8Array, encoding: string): string {
  const fix = "Save it as CSV in UTF-8, or choose its encoding under “How the file is written”.";
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new InputError(`The file is not text in ${encoding.toUpperCase()}. ${fix}`);
  }
  if (text.includes("\0")) throw new InputError(`The file is not plain text. ${fix}`);
  return text.replace(/[\ufeff\u200b]/g, "").replace(/\r\n?/g, "\n");
}

/** A quote may follow a space, and exports write `="007"` to keep the zeros. */
function tidy(cell: string): string {
  return (/^(?: +|=)"(.*)" *$/s.exec(cell)?.[1]?.replaceAll('""', '"') ?? cell).trim();
}

function records(text: string, delimiter: string, preview = 0): Row[] {
  const { data, errors } = Papa.parse<string[]>(text, { delimiter, newline: "\n", preview });
  if (errors[0] && !preview) {
    throw new InputError(
      `Row ${(errors[0].row ?? 0) + 1} has a quote that is not closed at the end of its cell. Correct it.`,
    );
  }
  return data.map((cells, index) => ({ number: index + 1, cells: cells.map(tidy) }));
}

function listed(names: string[]): string {
  return (
    names
      .slice(0, 12)
      .map((name) => quoted(name.slice(0, 60)))
      .join(", ") + (names.length > 12 ? " and more" : "")
  );
}

/** The row with the greatest score, and the first of those. */
function best<T>(items: T[], score: (item: T) => number): T | undefined {
  const scores = items.map(score);
  return items[scores.indexOf(Math.max(...scores))];
}

function byName(names: string[], columns: Column[]): (number | null)[] {
  const alike = names.map(folded);
  const twins = columns.map(({ name }) => folded(name ?? ""));
  const places = columns.map(({ name, needed }, index) => {
    if (!needed) return null;
    // A model may itself have columns that differ only in case.
    const exactly = twins.indexOf(twins[index] ?? "") !== twins.lastIndexOf(twins[index] ?? "");
    const [among, sought] = exactly ? [names, name?.trim() ?? ""] : [alike, twins[index] ?? ""];
    const [first, last] = [among.indexOf(sought), among.lastIndexOf(sought)];
    if (first === last) return first;
    throw new InputError(
      `Columns ${first + 1} and ${last + 1} of the header could both be ${quoted(name ?? "")}. Rename or remove one.`,
    );
  });
  const absent = columns.filter((_, index) => places[index] === -1).map(({ name }) => name ?? "");
  if (absent.length === 0) return places;
  throw new InputError(
    `The header lacks the columns ${listed(absent)}, and has ${listed(names)}. Add or rename them.`,
  );
}

/** With no names to go by, only the count can show a mistake. */
function byOrder(rows: Row[], columns: Column[], delimiter: string): Sheet {
  const first = rows[0]?.cells ?? [];
  const filled = first.filter((cell) => !isMissing(cell));
  if (filled.length > 1 && filled.every((cell, index) => cell === String(index))) {
    throw new InputError(
      "The first row counts from 0, so it could be a header or a sample. Put a header of words above the samples.",
    );
  }
  const numeric = columns.some(({ type }) => type === "number");
  const isHeader = numeric && filled.length > 0 && !filled.some(isNumber);
  const names = isHeader ? first : first.map(() => "");
  const places = [...names.keys()].filter(
    (place) => !isHeader || !["", "id"].includes(folded(names[place] ?? "")),
  );
  if (places.length !== columns.length) {
    throw new InputError(
      `The first row has ${places.length} columns, and the model takes ${columns.length}. Keep only those, in their order.`,
    );
  }
  const note = isHeader
    ? `The model does not name its columns, so this must be their order: ${listed(places.map((place) => names[place] ?? ""))}.`
    : "The first row was read as a sample, and not as a header.";
  return { delimiter, names, body: rows.slice(Number(isHeader)), places, notes: [note] };
}

export function sheet(text: string, columns: Column[]): Sheet {
  const wanted = new Set(columns.flatMap(({ name }) => (name === null ? [] : [folded(name)])));
  const named = ({ cells }: Row) => new Set(cells.map(folded).filter((x) => wanted.has(x))).size;
  const merit = (delimiter: string) => {
    const rows = records(text, delimiter, ROWS_SEARCHED);
    const numbers = rows.flatMap(({ cells }) => cells.filter(isNumber)).length;
    const whole = rows.filter(({ cells }) => cells.length === columns.length).length;
    return 1e9 * Math.max(0, ...rows.map(named)) + 1e6 * whole + numbers;
  };
  const stated = /^sep=(.)\n/i.exec(text)?.[1];
  const delimiter = stated ?? best(DELIMITERS, merit) ?? ",";
  const rows = records(text, delimiter)
    .slice(stated ? 1 : 0)
    .filter(({ cells }) => cells.some(Boolean));
  const header = best(rows.slice(0, ROWS_SEARCHED), named);
  if (!header) throw new InputError("The file is empty. Give one with a row for each sample.");
  if (wanted.size === 0) return byOrder(rows, columns, delimiter);

  const names = header.cells.slice(0, header.cells.findLastIndex(Boolean) + 1);
  const start = rows.indexOf(header);
  // Files that were joined, and printed pages, repeat the header.
  const repeats = ({ cells }: Row) =>
    names.length > 1 && names.every((name, place) => cells[place] === name);
  const body = rows.slice(start + 1).filter((row) => !repeats(row));
  const notes = start
    ? [`The table starts in row ${header.number}, and what is above it was left out.`]
    : [];
  return { delimiter, names, body, places: byName(names, columns), notes };
}
