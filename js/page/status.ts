/** Shows the work that is under way, and what has failed. */

import { readable } from "../src/errors.ts";
import type { Progress } from "../src/index.ts";
import { byId, shown } from "./dom.ts";
import { InputError, sentence } from "./job.ts";

const STAGES = {
  "making-keys": "Making evaluation keys",
  "sending-keys": "Sending evaluation keys",
  encrypting: "Encrypting",
  computing: "The server is computing",
  decrypting: "Decrypting",
};

let current: AbortController | null = null;
byId("cancel").onclick = () => current?.abort(new InputError("Cancelled."));

function say(text: string, fraction?: number): void {
  // A screen reader speaks every change.
  if (byId("status").textContent !== text) byId("status").textContent = text;
  if (fraction) byId<HTMLProgressElement>("progress").value = fraction;
  else byId("progress").removeAttribute("value");
}

export function showProgress({ stage, done, total, message }: Progress): void {
  if (stage === "retrying")
    say(`Trying again, ${done} of ${total} times. ${sentence(message ?? "")}`);
  else
    say(`${STAGES[stage]}${stage.endsWith("keys") ? ` (${readable(total)})` : ""}…`, done / total);
}

export function showFailure(error: unknown): void {
  byId("failure").hidden = false;
  byId("error").textContent = shown(
    sentence(error instanceof Error ? error.message : String(error)),
  );
  const control = error instanceof InputError ? error.control : undefined;
  control?.setAttribute("aria-invalid", "true");
  byId("failure").scrollIntoView({ block: "nearest" });
  (control ?? byId("failure")).focus({ preventScroll: true });
}

/** Does one piece of work at a time. Buttons stay enabled, since a disabled one loses the focus. */
export async function working(
  text: string,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  if (current) return;
  const mark = (busy: boolean) => {
    byId("work").hidden = !busy;
    byId<HTMLInputElement>("keep").disabled = busy;
    for (const button of document.querySelectorAll("[type=submit], #forget"))
      button.ariaDisabled = String(busy);
  };
  current = new AbortController();
  for (const id of ["failure", "again", "result", "traffic"]) byId(id).hidden = true;
  for (const control of document.querySelectorAll("[aria-invalid]"))
    control.removeAttribute("aria-invalid");
  mark(true);
  say(text);
  byId("work").scrollIntoView({ block: "nearest" });
  try {
    await work(current.signal);
    mark(false);
  } catch (error) {
    mark(false);
    showFailure(error);
  } finally {
    current = null;
  }
}
