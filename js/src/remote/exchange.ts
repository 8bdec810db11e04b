/** Getting one request answered, through timeouts, overload, dropped keys and restarts. */

import { ServiceError, TenfoldError } from "../errors.ts";
import type { Bytes } from "../types.ts";
import { fingerprint } from "./protocol.ts";
import {
  type Answer,
  Backoff,
  fields,
  sleep,
  TransientError,
  type Transport,
} from "./transport.ts";

/** The least time between polls, for a server that answers at once however long it may wait. */
const POLL_SECONDS = 0.1;
const LONGEST_WAIT = 5;

/** How far the work has come. */
export interface Progress {
  stage: "making-keys" | "sending-keys" | "encrypting" | "computing" | "decrypting" | "retrying";
  /** Bytes for keys, failures in a row for retrying, and otherwise samples. */
  done: number;
  total: number;
  /** While retrying: what failed. */
  message?: string;
}

/** What belongs to one call of the user's. */
export interface Task {
  signal: AbortSignal;
  report(progress: Progress): void;
}

/** In seconds, except for `retries`. */
export interface Patience {
  timeout: number;
  retries: number;
  jobTimeout: number;
}

/** What the server says of itself. */
export interface Info {
  model: unknown;
  maxSamples: number;
  maxKeyBytes: number;
}

/** Evaluation keys on their way. */
export interface Keys {
  id: string;
  make(task: Task): Promise<Blob>;
  sent(keys: Blob, milliseconds: number): void;
}

function hasCode(error: unknown, code: string): error is ServiceError {
  return error instanceof ServiceError && error.code === code;
}

/** It sees ciphertexts and evaluation keys only, so nothing it does depends on a decryption. */
export class Exchange {
  /** The fingerprint of the spec, once that is known. */
  model: string | null = null;
  maxSamples = 0;
  readonly #wait: string;
  #keysSent = false;
  #sendingKeys: Promise<unknown> = Promise.resolve();

  constructor(
    readonly transport: Transport,
    private readonly patience: Patience,
  ) {
    this.#wait = `?wait=${Math.min(patience.timeout / 2, LONGEST_WAIT).toFixed(3)}`;
  }

  #backoff({ signal, report }: Task): Backoff {
    const total = this.patience.retries;
    return new Backoff(total, signal, (done, message) => {
      report({ stage: "retrying", done, total, message });
    });
  }

  async fetch(method: string, path: string, task: Task, limit = 0): Promise<Answer> {
    for (const backoff = this.#backoff(task); ; ) {
      try {
        return await this.transport.call(method, path, { limit, signal: task.signal });
      } catch (error) {
        if (!(error instanceof TransientError)) throw error;
        await backoff.failed(error);
      }
    }
  }

  /** Also learns the limit on a request, which a restart may have changed. */
  async checkModel(task: Task): Promise<Info> {
    const info = fields((await this.fetch("GET", "/v1/info", task)).body);
    const { model, max_samples: maxSamples, max_key_bytes: maxKeyBytes } = info;
    if (typeof maxSamples !== "number" || !Number.isSafeInteger(maxSamples) || maxSamples < 1) {
      throw new ServiceError(`${this.transport.url} states no limits. Check the URL.`);
    }
    if (this.model !== null) this.requireModel(model);
    this.maxSamples = maxSamples;
    return { model, maxSamples, maxKeyBytes: typeof maxKeyBytes === "number" ? maxKeyBytes : 0 };
  }

  requireModel(served: unknown): void {
    if (served === this.model) return;
    throw new TenfoldError(
      "key-mismatch",
      `${this.transport.url} now serves another model than it did. To use that one, connect again.`,
    );
  }

  /** `limit` bounds the reply, and `onFraction` takes how much of the job is done. */
  async answer(
    request: Bytes,
    limit: number,
    keys: Keys,
    task: Task,
    onFraction: (fraction: number) => void,
  ): Promise<Bytes> {
    const job = `/v1/jobs/${await fingerprint(request)}`;
    // A large request goes as a Blob, whose progress shows that the connection is not silent.
    const body = request.length > 1 << 19 ? new Blob([request]) : request;
    const send = () =>
      this.transport.call("POST", `/v1/jobs${this.#wait}`, { body, limit, signal: task.signal });
    const losses = this.#backoff(task);
    for (let lost = false; ; lost = true) {
      try {
        if (lost || !this.#keysSent) await this.sendKeys(keys, task);
        onFraction(0);
        return (await this.#await(send, job, limit, task, onFraction)).body;
      } catch (error) {
        if (task.signal.aborted) this.#cancel(job, task);
        if (!hasCode(error, "unknown_keys")) throw error;
        if (lost) await losses.failed(error);
      }
    }
  }

  #cancel(job: string, { signal }: Task): void {
    // Closing sends nothing, so that the server cannot tell how the work ended.
    if (signal.reason instanceof TenfoldError) return;
    this.transport.call("DELETE", job, { signal: new AbortController().signal }).catch(() => {});
  }

  /** Only if the server lacks them. They are made once, and are kept between attempts. */
  sendKeys(keys: Keys, task: Task): Promise<void> {
    let made: Blob | undefined;
    const send = async () => {
      await this.checkModel(task);
      made ??= await keys.make(task);
      const [body, total, began] = [made, made.size, performance.now()];
      const onSent = (done: number) => task.report({ stage: "sending-keys", done, total });
      onSent(0);
      const sending = { body, signal: task.signal, onSent };
      const answer = await this.transport.call("POST", `/v1/keys${this.#wait}`, sending);
      keys.sent(body, performance.now() - began);
      return answer;
    };
    // Calls take turns, and a later one finds that the keys are there.
    const turn = this.#sendingKeys.then(async () => {
      await this.#await(send, `/v1/keys/${keys.id}`, 0, task, () => {});
      this.#keysSent = true;
    });
    this.#sendingKeys = turn.catch(() => {});
    return turn;
  }

  async dropKeys(id: string, task: Task): Promise<void> {
    try {
      await this.fetch("DELETE", `/v1/keys/${id}`, task);
    } catch (error) {
      if (!hasCode(error, "unknown_keys")) throw error;
    }
    this.#keysSent = false;
  }

  /** Sends, and polls `path`. After a failure it asks first, and resends only what is lost. */
  async #await(
    send: () => Promise<Answer>,
    path: string,
    limit: number,
    task: Task,
    onFraction: (fraction: number) => void,
  ): Promise<Answer> {
    const [{ url }, { retries, jobTimeout }] = [this.transport, this.patience];
    const [backoff, ofKeys, { signal }] = [this.#backoff(task), path.startsWith("/v1/keys"), task];
    const deadline = performance.now() + 1000 * jobTimeout;
    let [sent, accepted] = [ofKeys, 0];
    for (;;) {
      const began = performance.now();
      let answer: Answer;
      try {
        answer = await (sent
          ? this.transport.call("GET", path + this.#wait, { limit, signal })
          : send());
      } catch (error) {
        if (error instanceof TransientError) {
          await backoff.failed(error);
          sent = true;
          continue;
        }
        if (!sent || !hasCode(error, ofKeys ? "unknown_keys" : "unknown_job")) throw error;
        if (accepted > retries) {
          throw new ServiceError(`${url} keeps losing this work. Tell its operator.`, error.status);
        }
        sent = false;
        continue;
      }
      if (answer.status !== 202) return answer;
      if (performance.now() > deadline) {
        throw new ServiceError(
          `${url} has not finished in ${jobTimeout} s. Give a longer jobTimeout, or tell its operator.`,
        );
      }
      backoff.succeeded();
      accepted += Number(!sent);
      sent = true;
      const { progress } = fields(answer.body);
      onFraction(typeof progress === "number" && progress >= 0 && progress <= 1 ? progress : 0);
      await sleep(
        POLL_SECONDS - Math.min((performance.now() - began) / 1000, POLL_SECONDS),
        signal,
      );
    }
  }
}
