// Calls to the public API. Addresses are relative, so the console also works under a proxy's prefix.

import { askForKey, currentKey } from "./key.js";

const UNREACHABLE = "The server cannot be reached. Check that it is running.";

/** `status` is 0 if no reply came. */
export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

/** A template tag: v1`models/${name}` is that resource's address. */
export const v1 = (texts, ...names) => `v1/${String.raw(texts, ...names.map(encodeURIComponent))}`;

export const get = (path, query, signal) => json("GET", path, { query, signal });
export const post = (path, body, query) => json("POST", path, { body, query });
export const remove = (path, query) => json("DELETE", path, { query });

/** For something that may have been deleted since: null in place of a 404. */
export const find = (path, signal) =>
  get(path, {}, signal).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export async function request(method, path, { query, body, signal } = {}) {
  const options = { method, signal, body: body && JSON.stringify(body) };
  return withKey(signal, (headers) => fetch(address(path, query), { ...options, headers }));
}

/** Posts a file. Only XMLHttpRequest reports how much of a body has been sent. */
export async function upload(path, query, file, signal, onProgress = () => {}) {
  const send = (headers) =>
    new Promise((resolve, reject) => {
      const xhr = new XMLHttpRequest();
      xhr.open("POST", address(path, query));
      for (const pair of Object.entries(headers)) xhr.setRequestHeader(...pair);
      xhr.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
      xhr.onload = () => resolve(new Response(xhr.responseText, { status: xhr.status }));
      xhr.onerror = xhr.onabort = reject;
      signal.addEventListener("abort", () => xhr.abort());
      xhr.send(file);
    });
  return (await withKey(signal, send)).json();
}

/** Saves a reply as a file. A plain link could not carry the key. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request("GET", path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function json(method, path, options) {
  const response = await request(method, path, options);
  return response.status === 204 ? null : response.json();
}

function address(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, given]) =>
    [given].flat().flatMap((value) => (value == null ? [] : [[name, value]])),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

async function withKey(signal, send) {
  for (;;) {
    const key = currentKey();
    const response = await send(key ? { authorization: `Bearer ${key}` } : {}).catch(() => {
      signal?.throwIfAborted();
      throw new ApiError(0, UNREACHABLE);
    });
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    if (currentKey() !== key) continue;
    const why = key ? "The server did not accept that key." : "This server needs an API key.";
    if (!(await askForKey(why))) throw new ApiError(401, why);
  }
}

async function refusal(response) {
  const problem = await response.json().catch(() => null);
  const detail = problem?.detail ?? `The server answered with status ${response.status}.`;
  return new ApiError(response.status, detail);
}
