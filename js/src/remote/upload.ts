/** Sends a `Blob` as it is read, with progress. Each host has one way to do that. */

import { nodeModule } from "../host.ts";

export interface Upload {
  url: string;
  headers: Record<string, string>;
  body: Blob;
  signal: AbortSignal;
  onSent(bytes: number): void;
  /** Only where the answer has arrived whole by the time that it is returned. */
  onReceived(bytes: number): void;
}

function byFetch({ url, headers, body, signal, onSent }: Upload): Promise<Response> {
  let sent = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, next) {
      sent += chunk.length;
      onSent(sent);
      next.enqueue(chunk);
    },
  });
  return fetch(url, {
    method: "POST",
    headers: { ...headers, "Content-Length": String(body.size) },
    body: body.stream().pipeThrough(counter),
    duplex: "half",
    redirect: "manual",
    signal,
  } as RequestInit);
}

/** A browser's `fetch` reports no progress, and streams a body only over HTTP/2. */
function byRequest(upload: Upload, limit: number): Promise<Response> {
  return new Promise((resolve, reject) => {
    upload.signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("POST", upload.url);
    request.responseType = "blob";
    for (const [name, value] of Object.entries(upload.headers))
      request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded }) => upload.onSent(loaded);
    request.onprogress = ({ loaded }) =>
      loaded > limit ? request.abort() : upload.onReceived(loaded);
    request.onerror = request.onabort = () => reject(new Error("the upload failed"));
    request.onload = () => {
      // It follows redirects and cannot be told not to, so this refuses where one led.
      const status = request.responseURL === upload.url ? request.status : 307;
      const headers = { "Retry-After": request.getResponseHeader("Retry-After") ?? "" };
      try {
        resolve(new Response(request.response, { status, headers }));
      } catch (error) {
        reject(error);
      }
    };
    upload.signal.addEventListener("abort", () => request.abort());
    request.send(upload.body);
  });
}

/** `limit` is the bytes that the answer may have. */
export const upload: (upload: Upload, limit: number) => Promise<Response> = nodeModule
  ? byFetch
  : byRequest;
