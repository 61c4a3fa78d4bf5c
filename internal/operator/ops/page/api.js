const timeout = 10_000;

// call returns the answer's JSON, or throws an Error whose message can be shown. It posts if there is a body.
export async function call(path, body) {
  // fetch refuses an address with a password, and location.href may hold the token as one.
  const address = new URL(path, location.origin + location.pathname);
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, { signal: AbortSignal.timeout(timeout), ...post }).catch(() => {
    throw new Error("The proxy did not answer");
  });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error("The token was refused");
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ? error[0].toUpperCase() + error.slice(1) : `Error ${response.status}`);
}
