/** What the service and its client agree on, as python/tenfold/serve/protocol.py states it. */

import type { Bytes, Spec } from "../types.ts";

export const BINARY = "application/octet-stream";
export const MAX_WAIT_SECONDS = 60;
/** A body may pause for the timeout, and must otherwise average this many bytes a second. */
export const LEAST_RATE = 16_000;
/** Enough of a message for its envelope. */
export const HEAD_BYTES = 128;
/** The container's code for a reply. */
export const REPLY = 6;
const MAX_BATCH = 2 ** 20;

/** Names a spec or a job. A job is named by its request, so a repeat finds it. */
export async function fingerprint(data: Bytes): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", data), 0, 16);
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A bound on a message, with its framing and its note of stand-ins. */
function limit(spec: Spec, groupBytes: number, samples: number): number {
  const payload = Math.ceil(samples / spec.batch) * groupBytes;
  return payload + Math.floor((128 * payload) / spec.ringDegree) + 1024 + Math.floor(samples / 8);
}

export function replyLimit(spec: Spec, samples: number): number {
  return limit(spec, spec.replyBytes, samples);
}

/** The most samples whose request and reply each fit `size` bytes, and at least one group. */
export function samplesWithin(spec: Spec, size: number): number {
  const group = limit(spec, Math.max(spec.requestBytes, spec.replyBytes), spec.batch);
  return Math.min(Math.max(Math.floor(size / group), 1) * spec.batch, MAX_BATCH);
}
