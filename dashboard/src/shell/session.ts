import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Api } from '../api/client';
import type { Info } from '../api/types';
import type { Feedback } from './feedback';

/** What every page can count on, once signed in. */
interface Session extends Feedback {
  api: Api;
  info: Info;
  /** The server answers. */
  connected: boolean;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error('useSession was called outside a signed-in page');
  return session;
}
