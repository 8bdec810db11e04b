/**
 * Runs a tokenizer.json, with the subword models of Tokenizers.js. It takes only the parts that
 * tests/browser holds against Python's library, and refuses any other.
 */

import { BPE, ByteLevelPreTokenizer, WordPiece } from "@huggingface/tokenizers";
import {
  type Normaliser,
  normaliser,
  type Part,
  SPACE,
  type Splitter,
  splitter,
  unsupported,
} from "./pieces.ts";
import { UNSETTLED } from "./unsettled.ts";

export interface Encoding {
  ids: number[];
  type_ids: number[];
  attention_mask: number[];
}

/** A part of the template: one of the texts, or special tokens. */
type Slot = { type: number } & ({ text: 0 | 1 } | { ids: number[] });
type Templates = [single: Slot[], pair: Slot[]];

function templates(part: Part | null | undefined): Templates {
  const [a, b] = [{ text: 0, type: 0 } as const, { text: 1, type: 1 } as const];
  if (!part || part.type === "ByteLevel") return [[a], [a, b]];
  if (part.type === "BertProcessing" || part.type === "RobertaProcessing") {
    const [cls, sep] = [part.cls, part.sep].map(([, id]) => ({ ids: [id], type: 0 })) as [
      Slot,
      Slot,
    ];
    const second: Slot[] =
      part.type === "BertProcessing" ? [b, { ...sep, type: 1 }] : [sep, { ...b, type: 0 }, sep];
    return [
      [cls, a, sep],
      [cls, a, sep, ...second],
    ];
  }
  if (part.type !== "TemplateProcessing") throw unsupported(part);
  const slot = (item: Part): Slot => {
    const type = (item.Sequence ?? item.SpecialToken ?? item).type_id ?? 0;
    const text = item.Sequence?.id ?? item.seq;
    if (text) return { text: text === "A" ? 0 : 1, type };
    return { ids: item.ids ?? part.special_tokens[item.SpecialToken.id].ids, type };
  };
  return [part.single.map(slot), part.pair.map(slot)];
}

/** Gives the ids of one word. Older files do not name their model's type. */
function subwords(model: Part, bytes: boolean): (word: string) => number[] {
  const type =
    model.type ?? (model.merges ? "BPE" : model.max_input_chars_per_word ? "WordPiece" : "Unigram");
  const plain = !(
    model.dropout ||
    model.continuing_subword_prefix ||
    model.end_of_word_suffix ||
    model.byte_fallback
  );
  if (!(type === "BPE" ? bytes && plain : !bytes && ["WordPiece", "WordLevel"].includes(type))) {
    throw unsupported({ type });
  }
  const ids = new Map<string, number>(Object.entries(model.vocab));
  const id = (token: string) => {
    const found = ids.get(token) ?? ids.get(model.unk_token);
    if (found === undefined) throw new Error("its vocabulary has no token for what is unknown");
    return found;
  };
  if (type === "WordLevel") return (word) => [id(word)];
  const own = type === "BPE" ? new BPE(model as never) : new WordPiece(model as never);
  const letters = new ByteLevelPreTokenizer({ type: "ByteLevel", use_regex: false } as never);
  return (word) => own.encode(bytes ? letters.pre_tokenize_text(word) : [word]).map(id);
}

/** Finds added tokens: it gives their ids, between the stretches of other text. */
function finder(tokens: Part[]): (text: string) => (string | number)[] {
  if (tokens.length === 0) return (text) => [text];
  if (tokens.some((token) => token.single_word)) throw unsupported({ type: "single_word" });
  const known = new Map(tokens.map((token) => [token.content, token]));
  const longestFirst = [...known.keys()].filter(Boolean).sort((a, b) => b.length - a.length);
  const pattern = new RegExp(
    `(${longestFirst.map((x) => x.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`,
    "u",
  );
  const [leading, trailing] = [
    new RegExp(`^${SPACE}+`, "u"),
    new RegExp(`(?<!${SPACE})${SPACE}+$`, "u"),
  ];
  return (text) =>
    text.split(pattern).map((piece, index, all) => {
      if (index % 2) return known.get(piece)?.id;
      const rest = known.get(all[index - 1])?.rstrip ? piece.replace(leading, "") : piece;
      return known.get(all[index + 1])?.lstrip ? rest.replace(trailing, "") : rest;
    });
}

export class Tokenizer {
  readonly #normalise: Normaliser;
  readonly #split: Splitter;
  readonly #subwords: (word: string) => number[];
  /** For the added tokens that are found before normalising, and for those found after. */
  readonly #raw: ReturnType<typeof finder>;
  readonly #normalised: ReturnType<typeof finder>;
  readonly #templates: Templates;
  readonly #padding: Part;

  constructor(settings: Part) {
    const { model, pre_tokenizer: splitting, piece_normalizer: pieces } = settings;
    if (pieces && pieces.type !== "PrefixSpace") throw unsupported(pieces);
    this.#normalise = normaliser(settings.normalizer);
    const split = splitter(splitting);
    this.#split = (text) => split(pieces && !text.startsWith(" ") ? ` ${text}` : text);
    this.#subwords = subwords(model, splitting?.type === "ByteLevel" || model.byte_level === true);
    const added: Part[] = settings.added_tokens ?? [];
    if (added.some((token) => token.control)) throw unsupported({ type: "control" });
    this.#raw = finder(added.filter((token) => !token.normalized));
    const later = added.filter((token) => token.normalized);
    this.#normalised = finder(
      later.map((token) => ({ ...token, content: this.#normalise(token.content) })),
    );
    this.#templates = templates(settings.post_processor);
    this.#padding = settings.padding ?? {};
  }

  #ids(text: string): number[] {
    const each = (pieces: (string | number)[], ids: (text: string) => number[]) =>
      pieces.flatMap((piece) => (typeof piece === "number" ? [piece] : piece ? ids(piece) : []));
    const words = (piece: string) => this.#split(piece).flatMap((word) => this.#subwords(word));
    return each(this.#raw(text), (piece) => each(this.#normalised(this.#normalise(piece)), words));
  }

  /** Of one text or a pair. A string is the end of a sentence that says why it is refused. */
  encode(parts: string[]): Encoding | string {
    if (parts.some((part) => UNSETTLED.test(part))) {
      return "has a rare character that tokenizers read in different ways. Remove it, or use the Python client";
    }
    const texts = parts.map((part) => this.#ids(part));
    const slots = this.#templates[parts.length === 1 ? 0 : 1].map((slot) => {
      return { ids: "ids" in slot ? slot.ids : (texts[slot.text] ?? []), type: slot.type };
    });
    const ids = slots.flatMap((slot) => slot.ids);
    const types = slots.flatMap((slot) => slot.ids.map(() => slot.type));
    return { ids, type_ids: types, attention_mask: ids.map(() => 1) };
  }

  padded({ ids, type_ids, attention_mask }: Encoding, length: number): Encoding {
    const { direction, pad_id = 0, pad_type_id = 0 } = this.#padding;
    const pad = (values: number[], fill: number) => {
      const padding = new Array<number>(length - values.length).fill(fill);
      return direction === "Left" ? [...padding, ...values] : [...values, ...padding];
    };
    return {
      ids: pad(ids, pad_id),
      type_ids: pad(type_ids, pad_type_id),
      attention_mask: pad(attention_mask, 0),
    };
  }
}
