/** A spec in the terms of a user, from the core's facts and the steps' JSON. */

import { readable, TenfoldError } from "../errors.ts";
import type { Cell, Column, Label, Output, Spec } from "../types.ts";

/** WebAssembly has 4 GiB at most, and one allocation may take half of that. */
const MAX_MEMORY = 2 ** 31;
/** The NTT's tables, the secrets, one key and its working space, as polynomials. */
const HELD_POLYNOMIALS = 16;

/** What `Spec.facts` of crates/wasm gives. */
export interface Facts {
  arguments: { name: string; shape: number[]; columns: string[] | null }[];
  inputs: { name: string; shape: number[]; low: Float64Array; high: Float64Array }[];
  outputs: Output[];
  resultNames: string[];
  classes: Label[] | null;
  needed: number[] | null;
  /** For each step of a table, the number of the first column that it adds. */
  starts: number[] | null;
  batch: number;
  security: number;
  ringDegree: number;
  limbs: number;
  keyBytes: number;
  requestBytes: number;
  requestCiphertexts: number;
  replyBytes: number;
}

/** The parts of the steps' JSON that say what a user must give. The core has checked all of it. */
export interface Steps {
  table?: Table | null;
  preparation?: { tokenizer?: TokenizerStep | null } | null;
  labels?: { kind: string; name?: string }[];
}

export interface TokenizerStep {
  data: string;
  fields: string[];
  pairs: boolean;
}

interface Table {
  width: number;
  names: string[] | null;
  steps: { kind: string; columns: number[]; categories?: Cell[]; other?: boolean; marker?: Cell }[];
  inputs: number[][] | null;
}

export function size(shape: readonly number[]): number {
  return shape.reduce((product, axis) => product * axis, 1);
}

/** Fails before any key is made, for a model whose client WebAssembly cannot hold. */
export function checkMemory(facts: Facts): void {
  const polynomials = HELD_POLYNOMIALS + 2 * facts.limbs + 2 * facts.requestCiphertexts;
  const bytes = polynomials * 8 * facts.ringDegree * facts.limbs + 2 * facts.requestBytes;
  if (bytes > MAX_MEMORY) {
    throw new TenfoldError(
      "unsupported",
      `this model is too large for a browser: its client needs about ${readable(bytes)} of ` +
        `memory, and WebAssembly has ${readable(MAX_MEMORY)}. Use the Python client.`,
    );
  }
}

function rangeAt(input: Facts["inputs"][number] | undefined, place: number): Column["range"] {
  const [low, high] = [input?.low, input?.high].map((ends) => ends?.[place] ?? ends?.[0]);
  return low === undefined || high === undefined ? null : [low, high];
}

function numbers(name: string | null, range: Column["range"]): Column {
  return { name, type: "number", needed: true, categories: [], lenient: false, range };
}

function ofTable(table: Table, facts: Facts): Column[] {
  const needed = new Set(facts.needed);
  const columns = Array.from({ length: table.width }, (_, index) => ({
    ...numbers(table.names?.[index] ?? null, null),
    needed: needed.has(index),
  }));
  // By number: the given columns, and the added ones that differ from those only in their gaps.
  const origins = new Map<number | undefined, Column>(columns.entries());
  for (const [index, step] of table.steps.entries()) {
    if (step.kind === "Blank" || step.kind === "Fill") {
      step.columns.forEach((read, place) => {
        const origin = origins.get(read);
        if (origin) origins.set((facts.starts?.[index] ?? Number.NaN) + place, origin);
      });
    }
    const column = origins.get(step.columns[0]);
    if (!column) continue;
    if (step.kind === "Blank") column.marker = step.marker ?? null;
    if (step.kind === "Terms") column.type = "text";
    if (step.kind === "OneHot") {
      column.type = "category";
      column.categories = step.categories ?? [];
      column.lenient = step.other ?? false;
    }
  }
  (table.inputs ?? [[...columns.keys()]]).forEach((held, input) => {
    held.forEach((index, place) => {
      const column = origins.get(index);
      if (column) column.range = rangeAt(facts.inputs[input], place);
    });
  });
  return columns;
}

/** The columns of a model that takes a vector, or several inputs of one number each. */
function ofTensors(facts: Facts, ranged: boolean): Column[] | null {
  const [first, ...others] = facts.arguments;
  const inputs = ranged ? facts.inputs : [];
  if (first && others.length === 0 && first.shape.length === 1) {
    return Array.from({ length: size(first.shape) }, (_, place) =>
      numbers(first.columns?.[place] ?? null, rangeAt(inputs[0], place)),
    );
  }
  if (facts.arguments.some(({ shape }) => size(shape) !== 1)) return null;
  return facts.arguments.map(({ name }, index) => numbers(name, rangeAt(inputs[index], 0)));
}

export function describe(facts: Facts, steps: Steps): Spec {
  const { table, preparation } = steps;
  const span = (input: Facts["inputs"][number] | undefined): Column["range"] =>
    input && !preparation
      ? [input.low.reduce((a, b) => Math.min(a, b)), input.high.reduce((a, b) => Math.max(a, b))]
      : null;
  const tensors = facts.arguments.map(({ name, shape }, index) => {
    return { name, shape, range: span(facts.inputs[index]) };
  });
  const { outputs, classes, batch, security, ringDegree } = facts;
  return {
    columns: table ? ofTable(table, facts) : ofTensors(facts, !preparation),
    arguments: table ? [] : tensors,
    texts: preparation?.tokenizer ? (preparation.tokenizer.pairs ? 2 : 1) : 0,
    outputs,
    results: facts.resultNames,
    classes,
    pairwise: steps.labels?.some(({ name }) => name === "is_positive") ?? false,
    batch,
    security,
    ringDegree,
    keyBytes: facts.keyBytes,
    requestBytes: facts.requestBytes,
    replyBytes: facts.replyBytes,
  };
}
