import { stored } from '../lib/storage';

const tabToken = stored('sessionStorage', 'token');
const deviceToken = stored('localStorage', 'token');

// A tab cannot reach another's sessionStorage, and a sleeping tab hears no message. So each sign-out
// leaves a new mark, and a tab's token is good only while the mark is the one that it signed in under.
const lastSignOut = stored('localStorage', 'signed-out');
const signedInAfter = stored('sessionStorage', 'signed-out');

export function readToken(): string | null {
  if (signedInAfter.get() !== lastSignOut.get()) tabToken.set(null);
  return tabToken.get() ?? deviceToken.get();
}

export function saveToken(token: string, onDevice: boolean): void {
  (onDevice ? deviceToken : tabToken).set(token);
  signedInAfter.set(lastSignOut.get());
}

export function forgetToken(token: string | null): void {
  tabToken.set(null);
  // Another tab may have saved a newer one.
  if (deviceToken.get() === token) deviceToken.set(null);
}

export function signOutEverywhere(): void {
  deviceToken.set(null);
  lastSignOut.set(`${Math.random()}`);
}

/** Returns what stops listening. */
export function onSignedOutElsewhere(listener: () => void): () => void {
  const mark = lastSignOut.get();
  const listening = new AbortController();
  for (const type of ['storage', 'pageshow', 'visibilitychange']) {
    addEventListener(type, () => lastSignOut.get() !== mark && listener(), { signal: listening.signal });
  }
  return () => listening.abort();
}
