/** Shows the times, and the bytes that crossed the network. */

import { readable } from "../src/errors.ts";
import type { Run } from "../src/index.ts";
import { download, element } from "./dom.ts";

/** Past the header and the envelope, where the ciphertext begins. */
const [FIRST_SHOWN, BYTES_SHOWN] = [256, 96];

function duration(milliseconds: number): string {
  if (milliseconds >= 999.5) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`;
}

export function trafficView({ milliseconds: times, bytes, request, reply }: Run): HTMLElement[] {
  const keys: [string, number, string][] = [
    ["Making keys", times.makeKeys, ""],
    ["Sending keys that cannot decrypt", times.sendKeys, readable(bytes.keys)],
  ];
  const steps: [string, number, string][] = [
    ...(bytes.keys ? keys : []),
    ["Encrypting your data", times.encrypt, readable(bytes.requests)],
    ["The server's reply", times.server, readable(bytes.replies)],
    ["Decrypting it", times.decrypt, ""],
  ];
  const right = { class: "number" };
  const head = element(
    "tr",
    {},
    element("th", {}, "Step"),
    element("th", right, "Time"),
    element("th", right, "Sent"),
  );
  const lines = steps.map(([step, time, size]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, step),
      element("td", right, duration(time)),
      element("td", right, size),
    ),
  );
  const sample = request?.subarray(FIRST_SHOWN, FIRST_SHOWN + BYTES_SHOWN) ?? [];
  const first = bytes.requests > (request?.length ?? 0) ? "first " : "";
  return [
    element("h2", {}, "What the server saw"),
    element("table", {}, element("thead", {}, head), element("tbody", {}, ...lines)),
    element(
      "p",
      {},
      `Here is part of your ${first}request, from byte ${FIRST_SHOWN}. It differs each time, even for the same data.`,
    ),
    element(
      "code",
      { id: "bytes", class: "bytes" },
      Array.from(sample, (byte) => byte.toString(16).padStart(2, "0")).join(" "),
    ),
    download(`Download the ${first}request`, "request.bin", () => new Blob([request ?? ""])),
    download("Download its reply", "reply.bin", () => new Blob([reply ?? ""])),
  ];
}
