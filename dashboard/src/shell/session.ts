import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Api } from '../api/client';
import type { Info, Queue } from '../api/types';
import type { Sample } from '../lib/rates';
import type { Feedback } from './feedback';

/** What every page can count on, once signed in. */
interface Session extends Feedback {
  api: Api;
  info: Info;
  /** The server answers. */
  connected: boolean;
}

/** The queues, polled once for all pages so that the charts keep their history between them. */
export interface Activity {
  queues: Queue[];
  samples: Sample[];
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error('useSession was called outside a signed-in page');
  return session;
}
