/** A user's batch, in whatever form, as the columns or the flat tensors that the core takes. */

import { quoted, TenfoldError } from "../errors.ts";
import type { Argument, Column, Spec } from "../types.ts";
import { size } from "./describe.ts";

/** The doubles that one batch may hold: 1 GiB. */
const MAX_VALUES = 2 ** 27;

export type ColumnValues = Float64Array | Float32Array | unknown[];

/** It has either columns or tensors. */
export interface Samples {
  count: number;
  columns: { name: string | null; values: ColumnValues }[];
  tensors: { shape: number[]; values: Float64Array }[];
  /** By sample, a fault that the core cannot name. It refuses each of these samples too. */
  faults: Map<number, string>;
}

type Fields = Record<string, unknown>;

export function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

function isRecord(value: unknown): value is Fields {
  return Object.prototype.toString.call(value) === "[object Object]";
}

function field(record: unknown, name: string): unknown {
  return isRecord(record) && Object.hasOwn(record, name) ? record[name] : undefined;
}

function misshapen(message: string): TenfoldError {
  return new TenfoldError("shape", message);
}

export function checkSize(count: number, each: number): void {
  if (count * each > MAX_VALUES) {
    throw new TenfoldError(
      "memory",
      "the batch has over 2^27 values, which is the limit. Split it.",
    );
  }
}

/** Samples `first` to `first + count`, as copies: a view would take its whole buffer along. */
export function slice(samples: Samples, first: number, count: number): Samples {
  const end = Math.min(first + count, samples.count);
  return {
    count: end - first,
    columns: samples.columns.map(({ name, values }) => ({
      name,
      values: values.slice(first, end),
    })),
    tensors: samples.tensors.map(({ shape, values }) => {
      return { shape, values: values.slice(first * size(shape), end * size(shape)) };
    }),
    faults: new Map(),
  };
}

/** A column keeps its type, since a pipeline rounds float32 data in float32. */
function typed(values: ArrayLike<unknown>, column: Column): ColumnValues {
  if (values instanceof Float32Array || values instanceof Float64Array) return values;
  // Python has two gaps, None and NaN. `null` is the first only where the model knows it.
  const knowsNone = column.marker === null || column.categories.includes(null);
  const cells = Array.from(values, (cell) => (cell === null && !knowsNone ? Number.NaN : cell));
  return cells.every((cell) => typeof cell === "number") ? Float64Array.from(cells) : cells;
}

function table(columns: Column[], count: number, given: (ArrayLike<unknown> | null)[]): Samples {
  const samples: Samples = { count, columns: [], tensors: [], faults: new Map() };
  for (const [index, column] of columns.entries()) {
    const values = given[index];
    if (!values) continue;
    const own = typed(values, column);
    samples.columns.push({ name: column.name, values: own });
    if (!column.needed || !Array.isArray(own)) continue;
    const called = `column ${column.name === null ? index : quoted(column.name)}`;
    own.forEach((cell, row) => {
      if (cell !== undefined || samples.faults.has(row)) return;
      samples.faults.set(row, `${called} of row ${row} is absent. Add it, with null for a gap.`);
    });
  }
  return samples;
}

function ofRows(rows: unknown[], columns: Column[]): Samples {
  const width = columns.length;
  const lists = rows.map((row) => (width === 1 && !isList(row) ? [row] : row));
  const wrong = lists.findIndex((row) => !isList(row) || row.length !== width);
  if (wrong >= 0) {
    const row = lists[wrong];
    throw misshapen(
      isList(row)
        ? `row ${wrong} has ${row.length} values, and the model takes ${width}. Give the columns ` +
            "that it was fitted on, in their order."
        : `row ${wrong} is not an array, and the model takes rows of ${width} values. For one ` +
            "sample, give [row].",
    );
  }
  const single = lists.length > 0 && lists.every((row) => row instanceof Float32Array);
  const given = columns.map((_, index) => {
    const cells = lists.map((row) => (row as ArrayLike<unknown>)[index]);
    return single ? Float32Array.from(cells as number[]) : cells;
  });
  return table(columns, rows.length, given);
}

function named(columns: Column[], find: (name: string) => unknown): Samples {
  if (columns.some(({ name }) => name === null)) {
    throw misshapen("the model's columns have no names. Give an array of rows.");
  }
  const given = columns.map(({ name, needed }) => (needed ? find(name ?? "") : null));
  const absent = columns.filter((_, index) => given[index] === undefined);
  if (absent.length > 0) {
    const names = absent.slice(0, 12).map(({ name }) => quoted(name ?? ""));
    throw misshapen(`the table lacks the columns ${names.join(", ")}. Add them.`);
  }
  const lengths = new Set(given.filter((x) => x !== null).map((x) => (isList(x) ? x.length : -1)));
  const [count = -1] = lengths;
  if (lengths.size > 1 || count < 0) {
    throw misshapen("the columns are not arrays of one length. For one sample, give [row].");
  }
  checkSize(count, columns.length);
  return table(columns, count, given as (ArrayLike<unknown> | null)[]);
}

function ofRecords(rows: unknown[], columns: Column[]): Samples {
  return named(columns, (name) => {
    const cells = rows.map((row) => field(row, name));
    return cells.some((cell) => cell !== undefined) ? cells : undefined;
  });
}

function flatten(batch: unknown, { name, shape }: Argument): Float64Array {
  const [each, input] = [size(shape), `input ${quoted(name)}`];
  if (!isList(batch)) throw misshapen(`${input} is not an array. Give one, of samples.`);
  checkSize(batch.length, each);
  const values = new Float64Array(batch.length * each);
  let at = 0;
  const take = (part: unknown, axes: number[]): void => {
    const sample = Math.floor(at / each);
    if (!isList(part) && size(axes) === 1) {
      if (part !== null && !["number", "boolean", "bigint"].includes(typeof part)) {
        const message = `sample ${sample} of ${input} holds something that is not a number.`;
        throw new TenfoldError("format", `${message} Convert it.`);
      }
      values[at++] = part === null ? Number.NaN : Number(part);
      return;
    }
    const flat = isList(part) && axes === shape && part.length === each && !isList(part[0]);
    if (!isList(part) || !(flat || part.length === axes[0])) {
      throw misshapen(
        `sample ${sample} of ${input} does not have the shape [${shape.join(", ")}]. Reshape it. ` +
          "For one sample, give [x].",
      );
    }
    const inner = flat ? [] : axes.slice(1);
    for (let index = 0; index < part.length; index++) take(part[index], inner);
  };
  for (let sample = 0; sample < batch.length; sample++) take(batch[sample], shape);
  return values;
}

function ofTensors(batches: unknown[], wanted: Argument[]): Samples {
  const tensors = wanted.map((argument, index) => {
    return { shape: argument.shape, values: flatten(batches[index], argument) };
  });
  const [count = 0, other] = new Set(tensors.map((x) => x.values.length / size(x.shape)));
  if (other !== undefined) {
    throw misshapen("the inputs hold different numbers of samples. Give as many for each.");
  }
  return { count, columns: [], tensors, faults: new Map() };
}

export function arrange(x: unknown, { columns, arguments: wanted }: Spec): Samples {
  const names = wanted.map(({ name }) => name);
  if (isRecord(x) && names.length > 0 && names.every((name) => Object.hasOwn(x, name))) {
    return ofTensors(
      names.map((name) => x[name]),
      wanted,
    );
  }
  if (columns && isRecord(x)) return named(columns, (name) => field(x, name));
  if (columns && isList(x)) {
    checkSize(x.length, columns.length);
    const rows = Array.from(x);
    return isRecord(rows[0]) ? ofRecords(rows, columns) : ofRows(rows, columns);
  }
  if (wanted.length === 1 && isList(x)) return ofTensors([x], wanted);
  throw misshapen(
    wanted.length > 1
      ? `the model has the inputs ${names.map(quoted).join(", ")}. Give an object with each.`
      : "the batch is not an array. Give one, of samples. For one sample, give [x].",
  );
}
