/** Text as a model's arguments, as python/tenfold/model/steps/text.py makes them. */

import { TenfoldError } from "../errors.ts";
import type { Spec } from "../types.ts";
import type { TokenizerStep } from "./describe.ts";
import { checkSize, type Samples } from "./samples.ts";
import type { Tokenizer } from "./tokenizer/tokenizer.ts";

const FIELDS = ["ids", "type_ids", "attention_mask"] as const;
/** No vocabulary has tokens this long, though an unknown word or a run of spaces can be. */
const CHARACTERS_A_TOKEN = 1024;

/** Each sample's parts, if the batch holds text. */
export function asTexts(x: unknown): unknown[][] | null {
  if (typeof x === "string") return [[x]];
  if (!Array.isArray(x)) return null;
  const rows = Array.from(x, (row): unknown[] => (Array.isArray(row) ? row : [row]));
  return rows.length === 0 || rows.some(([a, b]) => typeof a === "string" || typeof b === "string")
    ? rows
    : null;
}

function unusable(cause: string): TenfoldError {
  return new TenfoldError(
    "unsupported",
    `the model's tokenizer cannot be used here: ${cause}. Give token ids, or use the Python client.`,
  );
}

export class Texts {
  #tokenizer: Promise<Tokenizer> | undefined;

  constructor(
    private readonly step: TokenizerStep,
    private readonly spec: Spec,
  ) {}

  /** Only a model of text fetches this part of the package. */
  async #load(): Promise<Tokenizer> {
    const { Tokenizer } = await import("./tokenizer/tokenizer.ts");
    const bytes = Uint8Array.from(atob(this.step.data), (byte) => byte.charCodeAt(0));
    return new Tokenizer(JSON.parse(new TextDecoder().decode(bytes)));
  }

  /** Why no tokenizer takes the sample, as the end of a sentence. */
  #problem(parts: unknown[]): string | null {
    if (![1, 2].includes(parts.length) || !parts.every((part) => typeof part === "string")) {
      return "is neither a text nor a pair of texts. Convert it, and write a gap as empty text";
    }
    if (this.step.pairs && parts.length === 1) {
      return "is one text, and the model takes pairs. Give an array of [first, second]";
    }
    const broken = parts.some((part) => /\p{Cs}/u.test(part));
    return broken ? "is not valid Unicode. Decode it with its own encoding" : null;
  }

  /** A sample that is refused is NaN. */
  async encode(texts: unknown[][]): Promise<Samples> {
    const shapes = this.spec.arguments.map(({ shape }) => shape);
    const length = shapes[0]?.[0] ?? 0;
    const fields = this.step.fields.flatMap((name) => FIELDS.filter((field) => field === name));
    if (fields.length !== shapes.length || shapes.some((shape) => `${shape}` !== `${length}`)) {
      throw unusable("it does not fit its model");
    }
    checkSize(texts.length, length * shapes.length);
    const tensors = shapes.map((shape) => {
      return { shape, values: new Float64Array(texts.length * length).fill(Number.NaN) };
    });
    const faults = new Map<number, string>();
    const tooLong = (count: number, unit: string) =>
      `is too long: it has ${count} ${unit}, and the model takes up to ${length} tokens. Shorten it`;
    const encode = (tokenizer: Tokenizer, parts: string[], row: number): string | null => {
      const characters = parts.reduce((sum, part) => sum + part.length, 0);
      if (characters > CHARACTERS_A_TOKEN * length) return tooLong(characters, "characters");
      const encoding = tokenizer.encode(parts);
      if (typeof encoding === "string") return encoding;
      if (encoding.ids.length > length) return tooLong(encoding.ids.length, "tokens");
      const padded = tokenizer.padded(encoding, length);
      for (const [index, field] of fields.entries())
        tensors[index]?.values.set(padded[field], row * length);
      return null;
    };
    try {
      this.#tokenizer ??= this.#load();
      const tokenizer = await this.#tokenizer;
      for (const [row, parts] of texts.entries()) {
        const cause = this.#problem(parts) ?? encode(tokenizer, parts as string[], row);
        if (cause) faults.set(row, `sample ${row} ${cause}.`);
      }
    } catch (error) {
      this.#tokenizer = undefined;
      throw unusable(error instanceof Error ? error.message.slice(0, 200) : "it is malformed");
    }
    return { count: texts.length, columns: [], tensors, faults };
  }
}
