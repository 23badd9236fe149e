// Where the views get their data: the running service, or the documents inside a report.
import { useEffect, useState } from "preact/hooks";

const TOKEN = "playstyle.token";
const TIMEOUT_MS = 20_000;

class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  get needsToken() {
    return this.status === 401 || this.status === 403;
  }
}

// Paths are relative, so the page also works behind a proxy that adds a prefix.
async function request(path, method = "GET", body = undefined, token = sessionStorage.getItem(TOKEN)) {
  const headers = {
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(path, options).catch(() => {
    throw new RequestError("The service does not answer.", 0);
  });
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => ({}));
  throw new RequestError(answer.error ?? `The service answered ${response.status}.`, response.status);
}

const service = {
  isLive: true,
  activity: () => request("v1/insights/activity"),
  strategies: () => request("v1/insights/strategies"),
  models: () => request("v1/insights/models"),
  player: (id) => request(`v1/insights/user?${new URLSearchParams({ id })}`),
  choice: (id, offer) => request(`v1/users/${encodeURIComponent(id)}/choice`, "POST", offer),
  rename: (level, id, name, token) =>
    request(`v1/${level}/${encodeURIComponent(id)}`, "PATCH", { name }, token || undefined),
  hasToken: () => sessionStorage.getItem(TOKEN) !== null,
  signOut: () => sessionStorage.removeItem(TOKEN),
  async signIn(token) {
    await request("v1/insights/activity", "GET", undefined, token);
    sessionStorage.setItem(TOKEN, token);
  },
};

const report = (documents) => ({
  isLive: false,
  writtenMs: documents.written_ms,
  players: documents.players,
  activity: async () => documents.activity,
  strategies: async () => documents.strategies,
  models: async () => documents.models,
  async player(id) {
    const found = documents.players.find((player) => player.answer.user_id === id);
    if (found) return found;
    throw new RequestError("A report holds a sample of players. To look up any of them, start playstyle run.", 404);
  },
  hasToken: () => false,
});

const embedded = document.getElementById("report");
export const source = embedded ? report(JSON.parse(embedded.textContent)) : service;

// Loads when `keys` change, then again `everyMs` after each answer. The last good data outlives an error.
export function useLoaded(load, keys, everyMs = null) {
  const [state, setState] = useState({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    let timer;
    let current = true;
    async function refresh(first) {
      let error;
      if (first || !document.hidden) {
        const data = await load().catch((failure) => void (error = failure));
        if (current) setState((last) => ({ data: data ?? last.data, error }));
      }
      const waitMs = everyMs ?? (error && 3000);
      if (current && source.isLive && waitMs && !error?.needsToken) timer = setTimeout(refresh, waitMs);
    }
    refresh(true);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [...keys, attempt]);
  return { ...state, retry: () => setAttempt((n) => n + 1) };
}
