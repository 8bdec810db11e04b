/** From a URL to a model with a key. */

import { readable, TenfoldError } from "../errors.ts";
import { known, positive, securityLevel, whole } from "../options.ts";
import { type Thread, withThread } from "../thread.ts";
import type { Spec } from "../types.ts";
import { Exchange, type Progress } from "./exchange.ts";
import { type KeyStore, keyStore } from "./keystore.ts";
import { RemoteModel } from "./model.ts";
import { fingerprint } from "./protocol.ts";
import { Transport } from "./transport.ts";

/** A spec is one message, of which the container allows 128 MiB. */
const SPEC_BYTES = 2 ** 27 + 64;

export interface ConnectOptions {
  /** Sent only over TLS or to loopback, unless `allowHttp` is set. */
  token?: string | null | undefined;
  allowHttp?: boolean;
  /**
   * Where the secret key is kept: by default in a browser's IndexedDB, and in Node only in memory.
   * `null` keeps it in memory, and in Node a string names a folder.
   */
  keys?: KeyStore | string | null | undefined;
  /** Locks a new key where it is kept, and opens a locked one. */
  passphrase?: string;
  /** A model of fewer bits is refused: 128, which is the default, 192 or 256. */
  minSecurity?: number;
  /** A model whose evaluation keys take more is refused. By default 1 GB. */
  maxKeyBytes?: number;
  /** The seconds of silence that count as a failure. By default 60. */
  timeout?: number;
  /** The failures in a row that are tried again. By default 8. */
  retries?: number;
  /** The seconds that one request may wait and run. By default a day. */
  jobTimeout?: number;
  /** Called as any work of this model advances. */
  onProgress?(progress: Progress): void;
  /** Stops the connecting. */
  signal?: AbortSignal;
}

const OPTIONS = [
  ...["token", "allowHttp", "keys", "passphrase", "minSecurity", "maxKeyBytes"],
  ...["timeout", "retries", "jobTimeout", "onProgress", "signal"],
];

function checkKeyBytes(bytes: number, limit: number): void {
  if (bytes <= limit) return;
  throw new TenfoldError(
    "unsupported",
    `this model is too large for a browser: its keys take ${readable(bytes)}, and maxKeyBytes is ` +
      `${readable(limit)}. Use the Python client, which streams them from disk.`,
  );
}

async function openSpec(
  thread: Thread,
  bytes: Uint8Array,
  least: number,
  url: string,
): Promise<Spec> {
  try {
    return await thread.call("openSpec", [bytes, least]);
  } catch (error) {
    if (!(error instanceof TenfoldError) || error.kind !== "format") throw error;
    throw new TenfoldError("format", `${url} sent no valid spec: ${error.message}`);
  }
}

/** Returns the key's identifier. */
async function takeKey(
  thread: Thread,
  store: KeyStore | null,
  model: string,
  passphrase: string | undefined,
  least: number,
): Promise<string> {
  let kept = await store?.get(model);
  if (!kept) {
    const keyId = await thread.call("makeKey", []);
    if (!store) return keyId;
    await store.add(model, await thread.call("keyBytes", [passphrase]));
    // Of two that start together, the later one takes the other's key.
    kept = await store.get(model);
    if (!kept) return keyId;
  }
  const fix = `To start with a new key, delete the kept key ${model}.`;
  const { keyId } = await thread.call("openKey", [kept, passphrase, least]).catch((error) => {
    throw new TenfoldError(error.kind, `the kept key cannot be opened: ${error.message} ${fix}`);
  });
  if ((await fingerprint(await thread.call("specBytes", []))) === model) return keyId;
  throw new TenfoldError("key-mismatch", `the kept key is for another model. ${fix}`);
}

/**
 * Fetches and checks the spec of the model that `tenfold serve` has at `url`, and makes or opens a
 * secret key for it. The evaluation keys are sent when they are first needed.
 */
export async function connect(
  url: string | URL,
  options: ConnectOptions = {},
): Promise<RemoteModel> {
  known(options, OPTIONS);
  const { token, passphrase, signal = new AbortController().signal } = options;
  const least = securityLevel(options.minSecurity);
  const maxKeyBytes = positive("maxKeyBytes", options.maxKeyBytes ?? 1e9);
  const patience = {
    timeout: positive("timeout", options.timeout ?? 60),
    retries: whole("retries", options.retries ?? 8),
    jobTimeout: positive("jobTimeout", options.jobTimeout ?? 24 * 3600),
  };
  if (globalThis.isSecureContext === false) {
    throw new TenfoldError(
      "security",
      "this page came over plain HTTP, so anyone on the way could have changed its code. Serve " +
        "it over https://, or from localhost.",
    );
  }
  const store = keyStore(options.keys);
  if (passphrase !== undefined && !store) {
    throw new TenfoldError(
      "format",
      "a passphrase locks a kept key, and none is kept. Give keys too.",
    );
  }
  const transport = new Transport(url, token, options.allowHttp === true, patience.timeout);
  const exchange = new Exchange(transport, patience);
  const task = { signal, report: options.onProgress ?? (() => {}) };

  // The server's word saves fetching a large spec, and the spec's own sizes decide.
  const info = await exchange.checkModel(task);
  checkKeyBytes(info.maxKeyBytes, maxKeyBytes);
  return withThread(async (thread) => {
    const { body } = await exchange.fetch("GET", "/v1/spec", task, SPEC_BYTES);
    const spec = await openSpec(thread, body, least, transport.url);
    checkKeyBytes(spec.keyBytes, maxKeyBytes);
    const model = await fingerprint(body);
    exchange.model = model;
    exchange.requireModel(info.model);
    const keyId = await takeKey(thread, store, model, passphrase, least);
    signal.throwIfAborted();
    const discard = async () => store?.delete(model);
    return new RemoteModel(spec, keyId, { thread, exchange, discard, report: task.report });
  });
}
