/** All that computes, for one key. It runs in a worker, and `thread.ts` calls it. */

import * as core from "../../generated/tenfold.js";
import { TenfoldError } from "../errors.ts";
import type { Bytes, Refusal, Results, Spec } from "../types.ts";
import { checkMemory, describe, type Facts, type Steps } from "./describe.ts";
import { bySample, results } from "./results.ts";
import { arrange, type Samples, slice } from "./samples.ts";
import { asTexts, Texts } from "./texts.ts";

/** Keys leave in pieces of this size, which a browser may keep on disk. */
const PIECE_BYTES = 1 << 22;
/** The encoded values that are checked at a time. */
const SCREENED_VALUES = 1 << 21;

/** The first message of keys, of a request or of a reply. */
export interface Envelope {
  kind: number;
  specId: string;
  keyId: string;
  count: number;
  requestId: string | null;
}

interface Opened {
  raw: core.Spec;
  spec: Spec;
  texts: Texts | null;
  /** The encrypted values of one sample. */
  encoded: number;
}

function batch({ count, columns, tensors }: Samples): core.Batch {
  const made = new core.Batch();
  for (const { name, values } of columns) made.addColumn(name, values);
  for (const { shape, values } of tensors) made.addTensor(Uint32Array.of(count, ...shape), values);
  return made;
}

function held<T>(value: T | null): T {
  if (value === null) throw new TenfoldError("unsupported", "this client has no key yet.");
  return value;
}

export class Engine {
  #opened: Opened | null = null;
  #client: core.Client | null = null;

  /** `report` takes the bytes of keys that have been made. */
  constructor(private readonly report: (done: number) => void) {}

  #open(raw: core.Spec, minSecurity: number): Spec {
    raw.checkSecurity(minSecurity);
    const facts: Facts = raw.facts();
    checkMemory(facts);
    const steps: Steps = JSON.parse(raw.steps() || "{}");
    const [spec, tokenizer] = [describe(facts, steps), steps.preparation?.tokenizer];
    const encoded = facts.inputs.reduce((sum, x) => sum + x.shape.reduce((a, b) => a * b, 1), 0);
    this.#opened = { raw, spec, texts: tokenizer ? new Texts(tokenizer, spec) : null, encoded };
    return spec;
  }

  /** Checks a spec, and makes no key yet. */
  openSpec(bytes: Uint8Array, minSecurity: number): Spec {
    return this.#open(new core.Spec(bytes), minSecurity);
  }

  /** Returns the key's identifier. */
  makeKey(): string {
    this.#client?.free();
    this.#client = new core.Client(held(this.#opened).raw);
    return this.#client.keyId();
  }

  /** Opens a secret key's file, which holds its spec too. */
  openKey(bytes: Uint8Array, passphrase: string | undefined, minSecurity: number) {
    this.#client?.free();
    this.#opened?.raw.free();
    [this.#client, this.#opened] = [null, null];
    this.#client = core.Client.fromBytes(bytes, passphrase);
    return { spec: this.#open(this.#client.spec(), minSecurity), keyId: this.#client.keyId() };
  }

  specBytes(): Bytes {
    return held(this.#opened).raw.toBytes() as Bytes;
  }

  keyBytes(passphrase: string | undefined): Bytes {
    return held(this.#client).toBytes(passphrase) as Bytes;
  }

  publicKey(): Bytes {
    return held(this.#client).publicKey() as Bytes;
  }

  evaluationKeys(): Blob {
    const pieces: Blob[] = [];
    let [waiting, done, sealed]: [Bytes[], number, number] = [[], 0, 0];
    held(this.#client).writeEvaluationKeys((bytes: Bytes) => {
      waiting.push(bytes);
      done += bytes.length;
      if (done - sealed < PIECE_BYTES) return;
      pieces.push(new Blob(waiting));
      [waiting, sealed] = [[], done];
      this.report(done);
    });
    return new Blob([...pieces, ...waiting]);
  }

  /** A batch in the core's form, and the samples that `encrypt` would refuse. */
  async prepare(x: unknown): Promise<{ samples: Samples; refusals: Refusal[] }> {
    const { raw, spec, texts, encoded } = held(this.#opened);
    const given = texts && asTexts(x);
    const samples = given ? await texts.encode(given) : arrange(x, spec);
    const step = Math.ceil(SCREENED_VALUES / encoded);
    const found: Refusal[][] = [];
    for (let first = 0; first < samples.count; first += step) {
      found.push(bySample(raw.refusals(batch(slice(samples, first, step)), first)));
    }
    const refusals = found.flat().map((refusal) => {
      const message = samples.faults.get(refusal.sample);
      return message ? { ...refusal, message, cell: null } : refusal;
    });
    return { samples, refusals };
  }

  encrypt(samples: Samples, mask: boolean): Bytes {
    return held(this.#client).encrypt(batch(samples), mask) as Bytes;
  }

  /** Always masked. `first` is the number of the reply's first sample. */
  decrypt(reply: Uint8Array, first: number): Results {
    return results(held(this.#client).decrypt(reply, first), first);
  }

  envelope(head: Uint8Array): Envelope | null {
    return core.envelope(head);
  }
}
