/** What a panel hands over, and how its faults are put to a person. */

import { quoted } from "../src/errors.ts";
import type { Batch, Column, Refusal } from "../src/index.ts";

/** A fault in what the user gave. `control` is the field to correct. */
export class InputError extends Error {
  constructor(
    message: string,
    readonly control?: HTMLElement | undefined,
  ) {
    super(message);
  }
}

/** Where each sample of a file came from. */
export interface Rows {
  /** As a spreadsheet numbers them. */
  numbers: number[];
  /** The columns that the model does not read. They go into the results, and not to the server. */
  carried: { name: string; cells: string[] }[];
  /** By sample, what is wrong with a row that could not be read. */
  faults: Map<number, string>;
  delimiter: string;
  decimalComma: boolean;
}

export interface Job {
  batch: Batch;
  /** Without these, the batch is one sample. */
  rows?: Rows;
  /** What was assumed in reading it. */
  notes?: string[];
  /** By column, the field that it came from. */
  controls?: (HTMLElement | undefined)[];
  /** What to call the place of the largest output, if that means something. */
  best?: string;
}

export interface Panel {
  title: string;
  action: string;
  content: HTMLElement[];
  read(): Job | Promise<Job>;
}

export function called(column: Column | undefined, index: number): string {
  return column?.name ? quoted(column.name) : String(index + 1);
}

/** The ends are rounded inwards, so that each is a value that the model takes. */
export function between([low, high]: [number, number]): string {
  const unit = 10 ** Math.floor(Math.log10(high - low || 1) - 3);
  const tidy = (steps: number) => Number((steps * unit).toPrecision(12));
  return `${tidy(Math.ceil(low / unit))} to ${tidy(Math.floor(high / unit))}`;
}

export function sentence(message: string): string {
  return /^https?:/.test(message) ? message : message.charAt(0).toUpperCase() + message.slice(1);
}

/** The library numbers samples from 0, and advises whoever compiled the model. */
export function explain(refusal: Refusal, columns: Column[] | null, rows?: Rows): string {
  const { sample, cell, message } = refusal;
  const own = rows?.faults.get(sample);
  if (own) return own;
  if (cell) {
    const column = columns?.[cell.column];
    const place = `${rows ? `Row ${rows.numbers[sample]}, column` : "Column"} ${called(column, cell.column)}`;
    if (cell.problem.includes("(NaN)"))
      return `${place} is empty, and the model needs it. Fill it in.`;
    if (!cell.problem.includes("compiled range")) return `${place} ${cell.problem}. ${cell.fix}.`;
    const fix = column?.range
      ? `Give a number from ${between(column.range)}`
      : "Check it and its unit";
    return `${place} is outside the range that the model takes. ${fix}.`;
  }
  if (refusal.cause === "range") {
    const subject = rows ? `Row ${rows.numbers[sample]}` : "Your data";
    return `${subject} is too unlike what the model was built for, so it has no result. Check its values and their units.`;
  }
  const renamed = message.replace(/\bsamples? (\d+)(?: to (\d+))?/g, (_, first, last) => {
    if (!rows) return "your data";
    return last
      ? `rows ${rows.numbers[first]} to ${rows.numbers[last]}`
      : `row ${rows.numbers[first]}`;
  });
  return sentence(renamed);
}
