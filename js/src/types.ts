/** What a user gives a model, and what comes back. */

export type Bytes = Uint8Array<ArrayBuffer>;

/** A class or a category. A whole number is a `bigint` only where a `number` would round it. */
export type Label = number | string | boolean | bigint;

/** One value of a table. `null` and `NaN` are gaps. */
export type Cell = Label | null;

/** Nested arrays or typed arrays. */
export type Values = Cell | ArrayLike<Values>;

/**
 * A batch, whose first axis counts the samples.
 *
 * - A table is an array of rows, an array of objects, or an object of columns.
 * - A tensor is nested arrays. Each sample may also be one flat array, in row-major order.
 * - Several tensors are an object, by name.
 * - Text is an array of strings, or of pairs of them.
 */
export type Batch =
  | ArrayLike<Values>
  | readonly Readonly<Record<string, Values>>[]
  | Readonly<Record<string, ArrayLike<Values>>>;

/** One sample's part of a result. It is `null` if the sample was refused. */
export type Result = Cell | Result[];

/** With `"mask"`, a sample that is refused costs only itself. */
export type Errors = "raise" | "mask";

/** Why a sample has no result. */
export interface Refusal {
  /** Its place in the batch, from 0. */
  sample: number;
  /**
   * `"input"` if the model does not take it, `"range"` if it took a later value beyond its range,
   * and `"group"` if it was lost with the samples that share its ciphertexts.
   */
  cause: "input" | "range" | "group";
  message: string;
  /** If one cell of a table is to blame: its index in `spec.columns`, and the message's parts. */
  cell: { column: number; problem: string; fix: string } | null;
}

/** All that a model gives for a batch. */
export interface Results {
  /** For each of `spec.results`, an array with an item for each sample. */
  outputs: Result[][];
  /** For a scikit-learn classifier, what its `predict` gives. */
  labels: Result[] | null;
  /** In the order of the samples. Only `errors: "mask"` lets there be any. */
  refusals: Refusal[];
}

/** One column of the table that a model takes. */
export interface Column {
  name: string | null;
  /** `"text"` is free text, whose words the client counts. */
  type: "number" | "category" | "text";
  /** Whether the model reads it. If it does not, a table with names may leave it out. */
  needed: boolean;
  /** The categories that the model was fitted on. */
  categories: Cell[];
  /** Whether it takes other categories too. */
  lenient: boolean;
  /** What the model's data has in place of a gap, such as `"?"`, if anything. */
  marker?: Cell;
  /** The values that it may hold, where the spec states them. */
  range: [low: number, high: number] | null;
}

/** A tensor that a user gives. */
export interface Argument {
  name: string;
  /** One sample's shape. */
  shape: number[];
  /** The least and the greatest value that any element may hold, where the spec states them. */
  range: [low: number, high: number] | null;
}

/** An output as it is decrypted, before the client's steps. */
export interface Output {
  name: string;
  shape: number[];
  /** A value of a greater magnitude is refused. */
  bound: number;
  /** How far the noise of encryption may move a value. */
  tolerance: number;
  /** How far a value may be from the original model's, all causes together. */
  error: number;
}

/** What a client knows of a model. Its names and labels come from the server: show them as text. */
export interface Spec {
  /** The columns, if the model takes a table or a vector. */
  columns: Column[] | null;
  /** The tensors that the model takes. It is empty if the model takes only a table. */
  arguments: Argument[];
  /** How many texts a sample has, for a model with a tokenizer; otherwise 0. */
  texts: 0 | 1 | 2;
  outputs: Output[];
  /** The name of each result. */
  results: string[];
  /** A classifier's classes, in the order of its probabilities. */
  classes: Label[] | null;
  /** Whether a classifier's scores are of pairs of classes, and not of each class. */
  pairwise: boolean;
  /** How many samples share ciphertexts, and so cost the same as one. */
  batch: number;
  /** In bits. */
  security: number;
  ringDegree: number;
  keyBytes: number;
  /** For one group of `batch` samples. */
  requestBytes: number;
  replyBytes: number;
}
