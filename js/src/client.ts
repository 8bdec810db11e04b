/** A secret key and its messages, for a program that carries those itself. */

import { TenfoldError } from "./errors.ts";
import { known, masks, raiseFirst, returned, securityLevel } from "./options.ts";
import { type Thread, withThread } from "./thread.ts";
import type { Batch, Bytes, Errors, Refusal, Result, Results, Spec } from "./types.ts";

/** Bytes, as `fetch`, a file picker or Node's `readFile` give them. */
export type Source = Uint8Array | ArrayBuffer | Blob;

async function bytesOf(source: Source): Promise<Uint8Array> {
  if (source instanceof Uint8Array) return source;
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  if (source instanceof Blob) return new Uint8Array(await source.arrayBuffer());
  throw new TenfoldError("format", "this is not bytes. Give a Uint8Array, ArrayBuffer or Blob.");
}

/** Makes and keeps a secret key. All its bytes are those of Tenfold in any other language. */
export class Client {
  readonly #thread: Thread;

  private constructor(
    thread: Thread,
    readonly spec: Spec,
    /** The key's public name, as its requests and evaluation keys carry it. */
    readonly keyId: string,
  ) {
    this.#thread = thread;
  }

  /** A new key for a spec. One below `minSecurity` bits is refused. */
  static async create(spec: Source, options: { minSecurity?: number } = {}): Promise<Client> {
    known(options, ["minSecurity"]);
    const [least, bytes] = [securityLevel(options.minSecurity), await bytesOf(spec)];
    return withThread(async (thread) => {
      const opened = await thread.call("openSpec", [bytes, least]);
      return new Client(thread, opened, await thread.call("makeKey", []));
    });
  }

  /** Opens a secret key's file. `passphrase` opens one that is locked. */
  static async load(
    key: Source,
    options: { passphrase?: string; minSecurity?: number } = {},
  ): Promise<Client> {
    known(options, ["passphrase", "minSecurity"]);
    const [least, bytes] = [securityLevel(options.minSecurity), await bytesOf(key)];
    return withThread(async (thread) => {
      const { spec, keyId } = await thread.call("openKey", [bytes, options.passphrase, least]);
      return new Client(thread, spec, keyId);
    });
  }

  /** The secret key's file, which is locked if there is a `passphrase`. Never send it. */
  async toBytes(options: { passphrase?: string } = {}): Promise<Bytes> {
    known(options, ["passphrase"]);
    return this.#thread.call("keyBytes", [options.passphrase]);
  }

  /** The keys that a server needs. `onProgress` takes the bytes made, of about `spec.keyBytes`. */
  evaluationKeys(onProgress?: (bytes: number) => void): Promise<Blob> {
    return this.#thread.call("evaluationKeys", [], onProgress);
  }

  /** What a model's owner needs to encrypt its weights for this client. */
  publicKey(): Promise<Bytes> {
    return this.#thread.call("publicKey", []);
  }

  /** Each sample that `encrypt` would refuse, and why. */
  async refusals(x: Batch): Promise<Refusal[]> {
    return (await this.#thread.call("prepare", [x])).refusals;
  }

  /** A request. With `errors: "mask"`, each bad sample has a stand-in, which `decrypt` refuses. */
  async encrypt(x: Batch, options: { errors?: Errors } = {}): Promise<Bytes> {
    known(options, ["errors"]);
    const mask = masks(options.errors);
    const { samples, refusals } = await this.#thread.call("prepare", [x]);
    if (!mask) raiseFirst(refusals);
    return this.#thread.call("encrypt", [samples, mask]);
  }

  /** The result in a reply. Show neither it nor an error from here to the server. */
  async decrypt(reply: Source, options: { errors?: Errors } = {}): Promise<Result[]> {
    return returned(await this.results(reply, options));
  }

  /** As `decrypt`, with a classifier's labels and the reason for each refusal. */
  async results(reply: Source, options: { errors?: Errors } = {}): Promise<Results> {
    known(options, ["errors"]);
    const mask = masks(options.errors);
    const results = await this.#thread.call("decrypt", [await bytesOf(reply), 0]);
    if (!mask) raiseFirst(results.refusals);
    return results;
  }

  /** Ends its worker, and with it the key in memory. */
  close(): void {
    this.#thread.close();
  }
}
