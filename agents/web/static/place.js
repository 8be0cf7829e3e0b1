// All that a page shows follows from its query string, so every state is a link to share.

export const params = () => new URLSearchParams(location.search);

/** A link with these keys changed; null removes one. */
export function link(changes, base = new URLSearchParams()) {
  for (const [key, value] of Object.entries(changes)) {
    if (value == null) base.delete(key);
    else base.set(key, value);
  }
  return `?${base}`;
}

export function go(href, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The worker answered, and said why it has nothing to show. */
export class Refusal extends Error {}

/** Names travel in the query, since a browser would not leave "." or ".." in a path. */
export async function ask(path, query = {}) {
  const response = await fetch(`api/${path}${link(query)}`, { signal: AbortSignal.timeout(10_000) });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}
