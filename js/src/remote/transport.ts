/** HTTP to a server that is not trusted: bounded replies, no redirects, and back-off. */

import { printable, readable, ServiceError, TenfoldError } from "../errors.ts";
import { nodeModule } from "../host.ts";
import type { Bytes } from "../types.ts";
import { BINARY, LEAST_RATE, MAX_WAIT_SECONDS } from "./protocol.ts";
import { upload } from "./upload.ts";

const JSON_BYTES = 1 << 16;
const [FIRST_PAUSE, LONGEST_PAUSE] = [0.25, 10];
const TRANSIENT = [408, 429, 502, 503, 504];
/** A timer of more milliseconds would fire at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** A failure that a later attempt may not meet. */
export class TransientError extends ServiceError {}

export interface Answer {
  status: number;
  body: Bytes;
}

export interface Sending {
  body?: Bytes | Blob;
  /** The bytes that a status of 200 may bring. Any other may bring a little JSON. */
  limit?: number;
  signal: AbortSignal;
  /** For a `Blob`. */
  onSent?(bytes: number): void;
}

/** An answer's JSON object, or an empty one. */
export function fields(body: Uint8Array | null): Record<string, unknown> {
  try {
    return Object(JSON.parse(new TextDecoder().decode(body ?? undefined)));
  } catch {
    return {};
  }
}

export function sleep(seconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = () => {
      clearTimeout(timer);
      reject(signal.reason);
    };
    const timer = setTimeout(() => {
      signal.removeEventListener("abort", abort);
      resolve();
    }, 1000 * seconds);
    signal.addEventListener("abort", abort, { once: true });
  });
}

function checkedUrl(url: string | URL): URL {
  const base = globalThis.location?.href;
  const parsed = URL.canParse(url, base) ? new URL(url, base) : null;
  const extras = parsed && parsed.username + parsed.password + parsed.search + parsed.hash;
  if (!url || !parsed || extras || !["http:", "https:"].includes(parsed.protocol)) {
    // It is not quoted, since it may hold a password.
    throw new TenfoldError(
      "format",
      "the server's URL is not valid. Give one such as http://127.0.0.1:8000, with no password " +
        "or query.",
    );
  }
  return parsed;
}

function authorization(token: unknown, url: URL, allowHttp: boolean): Record<string, string> {
  if (token === undefined || token === null) return {};
  if (typeof token !== "string" || !/^[!-~]{1,4096}$/.test(token.trim())) {
    throw new TenfoldError(
      "format",
      "the token is empty, or has spaces or other signs. Copy it again.",
    );
  }
  const local = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  if (url.protocol !== "https:" && !local && !allowHttp) {
    throw new TenfoldError(
      "security",
      `the token would travel to ${url.hostname} unencrypted. Use https://, or on a network that ` +
        "you trust give allowHttp: true.",
    );
  }
  return { Authorization: `Bearer ${token.trim()}` };
}

/** For a refusal that is not in Tenfold's words. */
function foreignCause(status: number, sent: number): string {
  if (status === 413) {
    return (
      `a proxy before the server limits the size of bodies, and refused one of ${readable(sent)}. ` +
      "Its operator must raise the limit. In nginx it is client_max_body_size, by default 1 MB."
    );
  }
  return status === 502 || status === 504
    ? "a proxy got no answer from the server behind it. Check that the server runs."
    : "not an answer of Tenfold's. Check the URL, and any proxy.";
}

export class Transport {
  readonly url: string;
  readonly #headers: Record<string, string>;
  readonly #foreign: boolean;

  /** `timeout` is the seconds of silence that count as a failure. */
  constructor(
    url: string | URL,
    token: string | null | undefined,
    allowHttp: boolean,
    private readonly timeout: number,
  ) {
    const parsed = checkedUrl(url);
    this.url = (parsed.origin + parsed.pathname).replace(/\/+$/, "");
    this.#headers = authorization(token, parsed, allowHttp);
    this.#foreign = !nodeModule && parsed.origin !== globalThis.location?.origin;
  }

  /** One attempt. */
  async call(method: string, path: string, sending: Sending): Promise<Answer> {
    const { body, limit = 0, onSent } = sending;
    const own = new AbortController();
    const stop = () => own.abort();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const allow = (seconds: number) => {
      clearTimeout(timer);
      const silent = () => own.abort(new Error("it was silent or slow for too long"));
      timer = setTimeout(silent, Math.min(1000 * seconds, LONGEST_TIMER));
    };
    const size = body instanceof Blob ? body.size : (body?.length ?? 0);
    const [url, signal] = [this.url + path, own.signal];
    const headers = body ? { ...this.#headers, "Content-Type": BINARY } : this.#headers;
    try {
      sending.signal.throwIfAborted();
      sending.signal.addEventListener("abort", stop);
      allow(this.timeout);
      const progress = (bytes: number) => {
        allow(this.timeout);
        onSent?.(bytes);
      };
      let began: number | undefined;
      const onReceived = (bytes: number) => {
        began ??= performance.now();
        allow(this.timeout + Math.min(0, bytes / LEAST_RATE - (performance.now() - began) / 1000));
      };
      const response = await (body instanceof Blob
        ? upload(
            { url, headers, body, signal, onSent: progress, onReceived },
            Math.max(limit, JSON_BYTES),
          )
        : fetch(url, {
            method,
            headers,
            body: body ?? null,
            signal,
            redirect: "manual",
            cache: "no-store",
          }));
      const most = Math.max(response.status === 200 ? limit : 0, JSON_BYTES);
      const bytes = await this.#read(response, most, onReceived);
      if (!response.ok) throw this.#refusal(response, bytes, size);
      if (bytes) return { status: response.status, body: bytes };
      throw new ServiceError(
        `${this.url} sent over the ${most} bytes that its answer can take. Check that it is a ` +
          "Tenfold server.",
      );
    } catch (error) {
      sending.signal.throwIfAborted();
      throw error instanceof TenfoldError ? error : this.#failure(signal.reason ?? error);
    } finally {
      clearTimeout(timer);
      sending.signal.removeEventListener("abort", stop);
    }
  }

  /** It is null if it is over the limit. */
  async #read(response: Response, limit: number, onReceived: (bytes: number) => void) {
    const [reader, chunks] = [response.body?.getReader(), [] as Bytes[]];
    let length = 0;
    for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
      length += next.value.length;
      if (length > limit) {
        await reader?.cancel();
        return null;
      }
      chunks.push(next.value);
      onReceived(length);
    }
    const whole = new Uint8Array(length);
    let at = 0;
    for (const chunk of chunks) {
      whole.set(chunk, at);
      at += chunk.length;
    }
    return whole;
  }

  #refusal({ status, type, headers }: Response, body: Bytes | null, sent: number): ServiceError {
    if (type === "opaqueredirect" || (status >= 300 && status < 400)) {
      const cause = "a redirect, which is never followed. Give the server's final URL.";
      return new ServiceError(`${this.url} answered with ${cause}`, status || null);
    }
    const { error, message } = fields(body);
    const ours = typeof error === "string" && /^[a-z_]{1,32}$/.test(error) && message;
    const cause = ours ? printable(message) : foreignCause(status, sent);
    const pause = Number(/^\d{1,9}$/.exec(headers.get("Retry-After") ?? "")?.[0] ?? 0);
    return new (TRANSIENT.includes(status) ? TransientError : ServiceError)(
      `${this.url} answered ${status}: ${cause}`,
      status,
      ours ? error : "",
      Math.min(pause, MAX_WAIT_SECONDS),
    );
  }

  #failure(error: unknown): TenfoldError {
    // Node gives the cause. A browser keeps it from scripts.
    const { code = "", message = "" } = Object(Object(error).cause ?? error);
    const reason = printable(message || code).replace(/\.$/, "");
    if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
      return new TenfoldError(
        "security",
        `the certificate of ${this.url} is not trusted: ${reason}. Use the name that it was ` +
          "issued for, and give its authority in NODE_EXTRA_CA_CERTS.",
      );
    }
    if (code === "ERR_SSL_WRONG_VERSION_NUMBER") {
      return new ServiceError(`${this.url} does not speak TLS. Check the URL's scheme and port.`);
    }
    const other = this.#foreign ? ` with --allow-origin ${globalThis.location.origin}` : "";
    return new TransientError(
      `no answer from ${this.url}: ${reason}. Check that the server runs${other}, and the URL's ` +
        "scheme and port.",
    );
  }
}

/** Allows `retries` failures in a row, and pauses longer after each. */
export class Backoff {
  #failures = 0;

  constructor(
    private readonly retries: number,
    private readonly signal: AbortSignal,
    private readonly onPause: (failures: number, message: string) => void,
  ) {}

  succeeded(): void {
    this.#failures = 0;
  }

  async failed({ message, status, code, retryAfter }: ServiceError): Promise<void> {
    if (this.#failures >= this.retries) {
      const tried = this.#failures ? ` Gave up after ${this.#failures + 1} attempts.` : "";
      throw new ServiceError(message + tried, status, code, retryAfter);
    }
    const longest = Math.min(FIRST_PAUSE * 2 ** this.#failures++, LONGEST_PAUSE);
    this.onPause(this.#failures, message);
    // At random, so that clients who failed together do not return together.
    await sleep(retryAfter + (longest * (1 + Math.random())) / 2, this.signal);
  }
}
