/** A served model: it encrypts here, computes there, and decrypts here. */

import { type Samples, slice } from "../engine/samples.ts";
import { readable, ServiceError, TenfoldError } from "../errors.ts";
import { known, masks, raiseFirst, returned } from "../options.ts";
import type { Thread } from "../thread.ts";
import type { Batch, Bytes, Errors, Refusal, Result, Results, Spec } from "../types.ts";
import type { Exchange, Keys, Progress, Task } from "./exchange.ts";
import { HEAD_BYTES, REPLY, replyLimit, samplesWithin } from "./protocol.ts";

/** Whatever the server allows: this bounds our memory, and what a failure can lose. */
const REQUEST_BYTES = 2 ** 23;
/** A batch's replies are all held until the last has come. */
const MAX_REPLY_BYTES = 1e9;

export interface CallOptions {
  /** Stops the call, and has the server cancel its job. */
  signal?: AbortSignal | undefined;
  /** In place of the one that `connect` was given. */
  onProgress?(progress: Progress): void;
}

export interface PredictOptions extends CallOptions {
  /** With `"mask"`, a sample that is refused gives `null`, and the others are good. */
  errors?: Errors;
}

/** What one call cost. */
export interface Cost {
  /** Making and sending evaluation keys take 0 if the server had them. */
  milliseconds: {
    makeKeys: number;
    sendKeys: number;
    encrypt: number;
    server: number;
    decrypt: number;
  };
  /** Of the bodies, each counted once. */
  bytes: { keys: number; requests: number; replies: number };
}

/** The results of a batch, and all that was exchanged for them. */
export interface Run extends Results, Cost {
  /** The first request and its reply, as the server saw them. They are null for an empty batch. */
  request: Bytes | null;
  reply: Bytes | null;
}

/** @internal */
export interface Parts {
  thread: Thread;
  exchange: Exchange;
  /** Removes the key from where it is kept. */
  discard(): Promise<void>;
  report(progress: Progress): void;
}

interface Answered {
  first: number;
  reply: Bytes;
}

function nothing(): Cost {
  return {
    milliseconds: { makeKeys: 0, sendKeys: 0, encrypt: 0, server: 0, decrypt: 0 },
    bytes: { keys: 0, requests: 0, replies: 0 },
  };
}

async function timed<T>(
  cost: Cost,
  part: keyof Cost["milliseconds"],
  work: () => Promise<T>,
): Promise<T> {
  const began = performance.now();
  const value = await work();
  cost.milliseconds[part] += performance.now() - began;
  return value;
}

/** What `connect` gives. Several calls may be under way at once. */
export class RemoteModel {
  readonly url: string;
  readonly spec: Spec;
  /** The key's public name, as its requests and evaluation keys carry it. */
  readonly keyId: string;
  readonly #parts: Parts;
  readonly #calls = new Set<AbortController>();
  #closed: TenfoldError | null = null;

  /** @internal */
  constructor(spec: Spec, keyId: string, parts: Parts) {
    [this.url, this.spec, this.keyId] = [parts.exchange.transport.url, spec, keyId];
    this.#parts = parts;
  }

  /** The result for each sample. A model with several results gives an array of those arrays. */
  async predict(x: Batch, options: PredictOptions = {}): Promise<Result[]> {
    return returned(await this.run(x, options));
  }

  /** As `predict`, with a classifier's labels, the reason for each refusal, and the cost. */
  async run(x: Batch, options: PredictOptions = {}): Promise<Run> {
    known(options, ["errors", "signal", "onProgress"]);
    const [mask, { thread }] = [masks(options.errors), this.#parts];
    return this.#perform(options, async (task) => {
      const run: Run = {
        outputs: [],
        labels: null,
        refusals: [],
        request: null,
        reply: null,
        ...nothing(),
      };
      const { samples, refusals } = await timed(run, "encrypt", () => thread.call("prepare", [x]));
      if (!mask) raiseFirst(refusals);
      // Every reply is fetched before any is decrypted: to stop or to pause halfway would tell the
      // server something of the data or the key.
      const answered = await this.#fetchReplies(samples, mask, run, task);
      const parts: Results[] = [];
      for (const { first, reply } of answered) {
        task.signal.throwIfAborted();
        task.report({ stage: "decrypting", done: first, total: samples.count });
        parts.push(await timed(run, "decrypt", () => thread.call("decrypt", [reply, first])));
      }
      const causes = new Map(refusals.map((refusal) => [refusal.sample, refusal]));
      run.refusals = parts
        .flatMap((part) => part.refusals)
        .map((own) => causes.get(own.sample) ?? own);
      if (!mask) raiseFirst(run.refusals);
      run.outputs = this.spec.results.map((_, index) =>
        parts.flatMap((part) => part.outputs[index] ?? []),
      );
      run.labels = parts[0]?.labels ? parts.flatMap((part) => part.labels ?? []) : null;
      return run;
    });
  }

  /** Each sample that would be refused before it is sent, and why. This sends nothing. */
  async refusals(x: Batch): Promise<Refusal[]> {
    return (await this.#parts.thread.call("prepare", [x])).refusals;
  }

  /** Makes and sends the evaluation keys now, unless the server has them. `predict` would too. */
  async sendKeys(options: CallOptions = {}): Promise<Cost> {
    known(options, ["signal", "onProgress"]);
    const cost = nothing();
    await this.#perform(options, (task) => this.#parts.exchange.sendKeys(this.#keys(cost), task));
    return cost;
  }

  /**
   * Deletes the secret key, has the server drop the evaluation keys, and closes. The next `connect`
   * makes a new key. Do not call this because a decryption failed: the server would learn of that.
   */
  async forget(options: CallOptions = {}): Promise<void> {
    known(options, ["signal", "onProgress"]);
    await this.#parts.discard();
    try {
      await this.#perform(options, (task) => this.#parts.exchange.dropKeys(this.keyId, task));
    } finally {
      this.close();
    }
  }

  /** Stops all calls and ends the worker. It sends nothing. */
  close(): void {
    this.#closed ??= new TenfoldError("unsupported", "this model is closed. Connect again.");
    for (const call of this.#calls) call.abort(this.#closed);
    this.#parts.thread.close(this.#closed);
  }

  async #perform<T>(
    { signal, onProgress }: CallOptions,
    work: (task: Task) => Promise<T>,
  ): Promise<T> {
    if (this.#closed) throw this.#closed;
    signal?.throwIfAborted();
    const call = new AbortController();
    const stop = () => call.abort(signal?.reason);
    // The worker cannot be interrupted, and the caller need not wait for it.
    const stopped = new Promise<never>((_, reject) => {
      call.signal.addEventListener("abort", () => reject(call.signal.reason));
    });
    const report = (progress: Progress) => {
      if (!call.signal.aborted) (onProgress ?? this.#parts.report)(progress);
    };
    signal?.addEventListener("abort", stop);
    this.#calls.add(call);
    try {
      return await Promise.race([work({ signal: call.signal, report }), stopped]);
    } finally {
      signal?.removeEventListener("abort", stop);
      this.#calls.delete(call);
    }
  }

  #keys(cost: Cost): Keys {
    const total = this.spec.keyBytes;
    return {
      id: this.keyId,
      make: ({ report }) => {
        const made = (bytes: number) =>
          report({ stage: "making-keys", done: Math.min(bytes, total), total });
        made(0);
        return timed(cost, "makeKeys", () => this.#parts.thread.call("evaluationKeys", [], made));
      },
      sent: ({ size }, milliseconds) => {
        cost.bytes.keys = size;
        cost.milliseconds.sendKeys += milliseconds;
      },
    };
  }

  async #fetchReplies(samples: Samples, mask: boolean, run: Run, task: Task): Promise<Answered[]> {
    const [{ spec }, { thread, exchange }, total] = [this, this.#parts, samples.count];
    if (replyLimit(spec, total) > MAX_REPLY_BYTES) {
      throw new TenfoldError(
        "memory",
        `the replies to this batch would take ${readable(replyLimit(spec, total))}, and the limit ` +
          `is ${readable(MAX_REPLY_BYTES)}. Split it, or have the model compiled with a larger batch.`,
      );
    }
    const [answered, keys, times] = [[] as Answered[], this.#keys(run), run.milliseconds];
    for (let first = 0; first < total; ) {
      const count = Math.min(
        total - first,
        samplesWithin(spec, REQUEST_BYTES),
        exchange.maxSamples,
      );
      task.report({ stage: "encrypting", done: first, total });
      const request = await timed(run, "encrypt", () =>
        thread.call("encrypt", [slice(samples, first, count), mask]),
      );
      const advance = (fraction: number) =>
        task.report({ stage: "computing", done: first + fraction * count, total });
      const before = times.makeKeys + times.sendKeys;
      let reply: Bytes;
      try {
        reply = await timed(run, "server", () =>
          exchange.answer(request, replyLimit(spec, count), keys, task, advance),
        );
      } catch (error) {
        if (!(error instanceof ServiceError) || error.status !== 413) throw error;
        await exchange.checkModel(task);
        if (exchange.maxSamples >= count) throw error;
        continue;
      }
      times.server -= times.makeKeys + times.sendKeys - before;
      await this.#checkReply(request, reply);
      answered.push({ first, reply });
      run.request ??= request;
      run.reply ??= reply;
      run.bytes.requests += request.length;
      run.bytes.replies += reply.length;
      first += count;
    }
    return answered;
  }

  /** A reply to another request would give its results to the wrong samples. */
  async #checkReply(request: Bytes, reply: Bytes): Promise<void> {
    const head = (message: Bytes) =>
      this.#parts.thread.call("envelope", [message.slice(0, HEAD_BYTES)]);
    const [asked, found] = await Promise.all([head(request), head(reply)]);
    if (JSON.stringify(found) !== JSON.stringify({ ...asked, kind: REPLY })) {
      throw new TenfoldError(
        "format",
        `${this.url} sent no reply to this request. Tell its operator.`,
      );
    }
  }
}
