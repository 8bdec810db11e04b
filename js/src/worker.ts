/** The worker's entry: it loads the WebAssembly, and answers calls of the engine in turn. */

import initialise from "../generated/tenfold.js";
import { Engine } from "./engine/engine.ts";
import { type ErrorKind, TenfoldError } from "./errors.ts";
import { nodeModule } from "./host.ts";
import type { Answer, Call } from "./thread.ts";

const port = (nodeModule?.("node:worker_threads").parentPort ??
  globalThis) as unknown as MessagePort;
const send = (answer: Answer) => port.postMessage(answer);

async function load(): Promise<void> {
  const file = new URL("./tenfold.wasm", import.meta.url);
  try {
    await initialise({ module_or_path: nodeModule?.("node:fs").readFileSync(file) ?? file });
  } catch (error) {
    throw new TenfoldError(
      "unsupported",
      `${file} could not be loaded (${error}). Serve it beside worker.js, and allow ` +
        "'wasm-unsafe-eval' in the content security policy.",
    );
  }
}

function failure(id: number, error: unknown): Answer {
  const { kind, message } = Object(error) as { kind?: ErrorKind; message?: string };
  if (kind && message) return { id, error: { kind, message } };
  // After a trap, the core's memory may be in any state.
  const fatal = `the client stopped (${error}), perhaps for lack of memory. Connect again, and give fewer samples at a time.`;
  return { id, error: { kind: "memory", message: fatal }, fatal: true };
}

let current = 0;
const engine = new Engine((done) => send({ id: current, done }));
let loaded: Promise<void> | undefined;
let turn = Promise.resolve();

port.addEventListener("message", ({ data: { id, method, args } }: MessageEvent<Call>) => {
  turn = turn.then(async () => {
    try {
      loaded ??= load();
      await loaded;
      current = id;
      send({ id, value: await Reflect.apply(engine[method], engine, args) });
    } catch (error) {
      send(failure(id, error));
    }
  });
});
