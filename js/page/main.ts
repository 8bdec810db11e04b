/** The page of `tenfold serve`: it connects, builds its fields from the spec, and predicts. */

import { readable } from "../src/errors.ts";
import { connect, type RemoteModel, ServiceError, TenfoldError } from "../src/index.ts";
import { byId, element } from "./dom.ts";
import { explain, InputError, type Panel } from "./job.ts";
import { panels } from "./panels/choice.ts";
import { resultView } from "./result.ts";
import { showProgress, working } from "./status.ts";
import { trafficView } from "./traffic.ts";

// Only the page's host names the server. If a link could, it could send the token anywhere.
const server = new URL(document.body.dataset.server ?? ".", location.href);
const [token, keep] = [byId<HTMLInputElement>("token"), byId<HTMLInputElement>("keep")];
const [TOKEN, IN_MEMORY] = [`tenfold token ${server}`, "tenfold key in memory"];

let model: RemoteModel | null = null;
/** The spec that the fields were built for. They keep their values while it stays the same. */
let built = "";

/** A browser that blocks storage throws, and the page then only remembers less. */
function stored<T>(use: () => T): T | null {
  try {
    return use();
  } catch {
    return null;
  }
}

function isUnauthorized(error: unknown): boolean {
  return error instanceof ServiceError && error.code === "unauthorized";
}

function askForToken(): void {
  stored(() => sessionStorage.removeItem(TOKEN));
  byId("input").hidden = true;
  byId("login").hidden = false;
  token.focus();
  token.select();
  if (token.value) {
    throw new InputError(
      "The server does not accept this token. Check it, or ask its operator for a new one.",
      token,
    );
  }
}

async function predict(panel: Panel, signal: AbortSignal): Promise<void> {
  if (!model) return;
  const [job, { spec }] = [await panel.read(), model];
  // A file's bad rows get stand-ins. One sample that is bad is not sent at all.
  const [bad] = job.rows ? [] : await model.refusals(job.batch);
  if (bad) throw new InputError(explain(bad, spec.columns), job.controls?.[bad.cell?.column ?? -1]);
  try {
    const run = await model.run(job.batch, { errors: "mask", signal });
    byId("first-use").hidden = true;
    byId("traffic").replaceChildren(...trafficView(run));
    byId("traffic").hidden = false;
    if (!job.rows && run.refusals[0]) throw new InputError(explain(run.refusals[0], spec.columns));
    byId("result").replaceChildren(...resultView(run, spec, job));
    byId("result").hidden = false;
    byId("result").focus();
  } catch (error) {
    if (isUnauthorized(error)) return askForToken();
    byId("again").hidden = !(
      error instanceof TenfoldError && ["key-mismatch", "memory"].includes(error.kind)
    );
    throw error;
  }
}

function build({ spec }: RemoteModel): void {
  const offered = panels(spec, document.body.dataset.pad === "true");
  const forms = offered.map((panel, index) => {
    const form = element(
      "form",
      {},
      ...panel.content,
      element("button", { type: "submit" }, panel.action),
    );
    form.hidden = index > 0;
    form.onsubmit = (event) => {
      event.preventDefault();
      void working("Reading your data…", (signal) => predict(panel, signal));
    };
    return form;
  });
  const choices = offered.map(({ title }, index) => {
    const radio = element("input", { type: "radio", name: "mode" });
    radio.checked = index === 0;
    radio.onchange = () => {
      for (const form of forms) form.hidden = form !== forms[index];
    };
    return element("label", { class: "choice" }, radio, title);
  });
  byId("modes").replaceChildren(...choices);
  byId("modes").hidden = choices.length < 2;
  byId("panels").replaceChildren(...forms);
}

async function open(signal: AbortSignal): Promise<void> {
  model?.close();
  model = null;
  for (const id of ["input", "forget"]) byId(id).hidden = true;
  try {
    const keys = keep.checked ? undefined : null;
    model = await connect(server, {
      token: token.value || null,
      keys,
      signal,
      onProgress: showProgress,
    });
  } catch (error) {
    if (isUnauthorized(error)) return askForToken();
    byId("again").hidden = !byId("login").hidden;
    throw error;
  }
  if (token.value) stored(() => sessionStorage.setItem(TOKEN, token.value));
  const { spec, keyId } = model;
  const described = JSON.stringify(spec, (_, value) =>
    typeof value === "bigint" ? `${value}` : value,
  );
  if (described !== built) build(model);
  built = described;
  byId("first-use").textContent =
    `Unless the server has them already, the first prediction also sends it ${readable(spec.keyBytes)} of evaluation keys.`;
  byId("facts").textContent =
    `The model's encryption has ${spec.security}-bit security. Your key is named ${keyId}.`;
  const signedIn = !byId("login").hidden;
  byId("login").hidden = true;
  for (const id of ["input", "forget", "first-use"]) byId(id).hidden = false;
  if (signedIn)
    document
      .querySelector<HTMLElement>("#input :is(input, select, textarea):not([hidden] *)")
      ?.focus();
}

async function replaceKey(signal: AbortSignal): Promise<void> {
  // The key is gone from this browser even if the server cannot be told.
  await model?.forget({ signal }).catch((error) => {
    if (error instanceof TenfoldError && !(error instanceof ServiceError)) throw error;
  });
  await open(signal);
}

const reconnect = () => working("Connecting…", open);

const isApart = server.origin !== location.origin;
byId("apart").hidden = isApart;
byId("hosts").textContent = isApart
  ? `Here that is ${location.host}, and the model runs at ${server.host}.`
  : "Here that is the server that runs the model.";
byId("login").onsubmit = (event) => {
  event.preventDefault();
  void reconnect();
};
byId("again").onclick = reconnect;
byId("forget").onclick = () => working("Replacing your key…", replaceKey);
keep.onchange = () => {
  stored(() =>
    keep.checked ? localStorage.removeItem(IN_MEMORY) : localStorage.setItem(IN_MEMORY, "1"),
  );
  void working("Replacing your key…", replaceKey);
};
keep.checked = !stored(() => localStorage.getItem(IN_MEMORY));
token.value = stored(() => sessionStorage.getItem(TOKEN)) ?? "";
void reconnect();
