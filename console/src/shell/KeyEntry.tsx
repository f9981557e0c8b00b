import { useMutation } from "@tanstack/react-query";
import { apiKey, send } from "../api/client";
import { capital } from "../lib/format";

async function signIn(key: string) {
  if (!/^[!-~]+$/.test(key)) throw new Error("That is not a key: paste it by itself.");
  await send("access", undefined, { key });
  apiKey.set(key);
  location.reload();
}

export function KeyEntry() {
  const attempt = useMutation({ mutationFn: signIn });
  return (
    <form
      className="key-entry card"
      onSubmit={(event) => {
        event.preventDefault();
        attempt.mutate(String(new FormData(event.currentTarget).get("key")).trim());
      }}
    >
      <img src="logo.svg" alt="" width={40} height={40} />
      <h1>Sign in to Perdure</h1>
      <p className="muted">
        This server asks for an API key. <code>perdure key create</code> makes one.
      </p>
      <div className="field">
        <label htmlFor="key">API key</label>
        <input id="key" name="key" type="password" required autoFocus />
      </div>
      {attempt.error && (
        <p className="notice red" role="alert">
          {capital(attempt.error.message)}
        </p>
      )}
      <button className="button primary">Sign in</button>
      <small className="muted">The key is kept until you close this tab.</small>
    </form>
  );
}
