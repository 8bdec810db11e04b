/** The core's flat results, as nested arrays with an item for each sample. */

import type { Label, Refusal, Result, Results } from "../types.ts";
import { size } from "./describe.ts";

interface Flat {
  shape: number[];
  values: ArrayLike<Label | null>;
}

/** The core refuses the samples of a spoiled group with one message. */
export type CoreRefusal = Omit<Refusal, "sample"> & { samples: number[] };

/** What `Client.decrypt` of crates/wasm gives. */
export interface CoreResults {
  outputs: Flat[];
  labels: Flat | null;
  refusals: CoreRefusal[];
}

export function bySample(found: CoreRefusal[]): Refusal[] {
  return found
    .flatMap(({ samples, ...rest }) => samples.map((sample) => ({ sample, ...rest })))
    .sort((a, b) => a.sample - b.sample);
}

function nested(values: Flat["values"], start: number, [length, ...axes]: number[]): Result {
  if (length === undefined) return values[start] ?? null;
  const step = size(axes);
  return Array.from({ length }, (_, index) => nested(values, start + index * step, axes));
}

/** `first` is the number of the first sample. */
export function results(core: CoreResults, first: number): Results {
  const refusals = bySample(core.refusals);
  const refused = new Set(refusals.map(({ sample }) => sample - first));
  const each = ({ shape, values }: Flat) =>
    (nested(values, 0, shape) as Result[]).map((own, index) => (refused.has(index) ? null : own));
  return { outputs: core.outputs.map(each), labels: core.labels && each(core.labels), refusals };
}
