/** Where a secret key waits between visits. */

import * as database from "idb-keyval";
import { TenfoldError } from "../errors.ts";
import { nodeModule } from "../host.ts";
import type { Bytes } from "../types.ts";

/** Secret keys' files, each named by the fingerprint of its model. */
export interface KeyStore {
  get(model: string): Promise<Uint8Array | undefined>;
  /** Keeps the key unless one is there already, as when two tabs start together. */
  add(model: string, key: Bytes): Promise<void>;
  delete(model: string): Promise<void>;
}

/** The IndexedDB database `tenfold` of the page's origin. */
function inBrowser(): KeyStore {
  const keys = database.createStore("tenfold", "keys");
  return {
    get: (model) => database.get(model, keys),
    add: (model, key) => database.update(model, (earlier) => earlier ?? key, keys),
    delete: (model) => database.del(model, keys),
  };
}

function unless(code: string): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (error.code !== code) throw error;
  };
}

/** The folder of the Python client's `keys=`, which the two can share. */
function inFolder(folder: string): KeyStore {
  if (!nodeModule) {
    throw new TenfoldError(
      "unsupported",
      "a browser has no folders. Leave keys out, or give null.",
    );
  }
  const [files, root] = [nodeModule("node:fs/promises"), nodeModule("node:path").resolve(folder)];
  const file = (model: string) => `${root}/${model}.key`;
  return {
    get: (model) => files.readFile(file(model)).catch(unless("ENOENT")),
    async add(model, key) {
      await files.mkdir(root, { recursive: true, mode: 0o700 });
      const draft = `${root}/.tenfold-${crypto.randomUUID()}`;
      try {
        await files.writeFile(draft, key, { mode: 0o600, flush: true });
        // A link appears whole, and never replaces a file.
        await files.link(draft, file(model)).catch(unless("EEXIST"));
      } finally {
        await files.rm(draft, { force: true });
      }
    },
    delete: (model) => files.rm(file(model), { force: true }),
  };
}

async function explained<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof TenfoldError) throw error;
    throw new TenfoldError(
      "unsupported",
      `the place where keys are kept cannot be used (${error}). Make room or allow storage there, ` +
        "or keep the key in memory only, with keys: null.",
    );
  }
}

/** What the option `keys` stands for. With null, a key lasts as long as its client. */
export function keyStore(keys: KeyStore | string | null | undefined): KeyStore | null {
  if (keys === null || (keys === undefined && nodeModule)) return null;
  const store = typeof keys === "string" ? inFolder(keys) : (keys ?? inBrowser());
  return {
    get: (model) => explained(() => store.get(model)),
    add: (model, key) => explained(() => store.add(model, key)),
    delete: (model) => explained(() => store.delete(model)),
  };
}
