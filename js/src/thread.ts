/** The engine on a thread of its own, which alone holds the secret key while it is in use. */

import type { Worker as NodeWorker } from "node:worker_threads";
import type { Engine } from "./engine/engine.ts";
import { type ErrorKind, TenfoldError } from "./errors.ts";
import { nodeModule } from "./host.ts";

export interface Call {
  id: number;
  method: keyof Engine;
  args: unknown[];
}

export type Answer =
  | { id: number; value: unknown }
  | { id: number; done: number }
  | { id: number; error: { kind: ErrorKind; message: string }; fatal?: true };

interface Pending {
  resolve(value: unknown): void;
  reject(error: Error): void;
  report: ((done: number) => void) | undefined;
}

export class Thread {
  readonly #worker: Worker | NodeWorker;
  readonly #pending = new Map<number, Pending>();
  #calls = 0;
  #ended: TenfoldError | null = null;

  constructor() {
    const failed = (cause: string) => {
      const message = `the client's worker failed (${cause}). Serve worker.js beside this package's index.js, from the page's own origin.`;
      this.close(new TenfoldError("unsupported", message));
    };
    if (nodeModule) {
      const { Worker: NodeWorker } = nodeModule("node:worker_threads");
      // The program's own flags, such as --input-type, need not suit a worker.
      this.#worker = new NodeWorker(new URL("./worker.js", import.meta.url), { execArgv: [] });
      this.#worker.on("message", (answer) => this.#receive(answer));
      this.#worker.on("error", (error) => failed(error.message));
    } else {
      // Bundlers find a worker by this very form.
      this.#worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
      this.#worker.onmessage = ({ data }) => this.#receive(data);
      this.#worker.onerror = (event) => failed(event.message ?? "it could not be loaded");
    }
  }

  call<Method extends keyof Engine>(
    method: Method,
    args: Parameters<Engine[Method]>,
    report?: (done: number) => void,
  ): Promise<Awaited<ReturnType<Engine[Method]>>> {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      const id = this.#calls++;
      try {
        this.#worker.postMessage({ id, method, args } satisfies Call);
      } catch {
        const message = "the data holds a function or a proxy. Give plain arrays and objects.";
        throw new TenfoldError("format", message);
      }
      this.#pending.set(id, { resolve: resolve as Pending["resolve"], reject, report });
      if ("ref" in this.#worker) this.#worker.ref();
    });
  }

  #receive(answer: Answer): void {
    const pending = this.#pending.get(answer.id);
    if ("done" in answer) {
      pending?.report?.(answer.done);
      return;
    }
    this.#pending.delete(answer.id);
    // An idle client must not keep a program from ending.
    if (this.#pending.size === 0 && "unref" in this.#worker) this.#worker.unref();
    if ("value" in answer) {
      pending?.resolve(answer.value);
      return;
    }
    const error = new TenfoldError(answer.error.kind, answer.error.message);
    pending?.reject(error);
    if (answer.fatal) this.close(error);
  }

  close(why = new TenfoldError("unsupported", "this client is closed. Make a new one.")): void {
    this.#ended ??= why;
    for (const { reject } of this.#pending.values()) reject(this.#ended);
    this.#pending.clear();
    void this.#worker.terminate();
  }
}

/** Gives `open` a new thread, which ends if that fails. */
export async function withThread<T>(open: (thread: Thread) => Promise<T>): Promise<T> {
  const thread = new Thread();
  try {
    return await open(thread);
  } catch (error) {
    thread.close();
    throw error;
  }
}
