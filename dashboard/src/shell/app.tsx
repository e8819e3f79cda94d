import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import { Api } from '../api/client';
import { may } from '../api/types';
import { refreshAll, usePoll } from '../lib/poll';
import { forgetAll } from '../lib/remembered';
import { Empty, Loading } from '../ui/notices';
import { SignIn } from './sign-in';
import { useTheme } from './theme';
import { forgetToken, onSignedOutElsewhere, readToken, saveToken, signOutEverywhere } from './token';
import { Workspace } from './workspace';

/** This poll is also the heartbeat that notices a frozen server. */
const INFO_INTERVAL_MS = 3000;

/** Decides between the sign-in form and the dashboard proper. */
export function App() {
  const theme = useTheme();
  const [token, setToken] = useState(readToken);
  const [gate, setGate] = useState<'open' | 'signed-out' | 'rejected'>('open');

  function signIn(accepted: string, remember: boolean) {
    saveToken(accepted, remember);
    setToken(accepted);
    setGate('open');
  }

  function leave(reason: 'signed-out' | 'rejected') {
    forgetToken(token);
    forgetAll();
    setToken(null);
    setGate(reason);
  }

  function signOut() {
    signOutEverywhere();
    leave('signed-out');
  }

  useLayoutEffect(() => (token ? onSignedOutElsewhere(() => leave('signed-out')) : undefined), [token]);

  const api = useMemo(() => new Api(token, () => leave(token ? 'rejected' : 'signed-out')), [token]);

  if (gate !== 'open') return <SignIn rejected={gate === 'rejected'} onSignIn={signIn} />;
  return <Connect api={api} theme={theme} onSignOut={token ? signOut : undefined} />;
}

function Connect(props: Omit<Parameters<typeof Workspace>[0], 'info'>) {
  const { value: info, error } = usePoll('info', (signal) => props.api.info(signal), INFO_INTERVAL_MS);
  if (info && may(info, 'read')) return <Workspace {...props} info={info} />;
  return (
    <main class="centred">
      <h1 class="unseen">Conveyor</h1>
      {info ? (
        <Empty icon="alert" title="Nothing to show">
          <p>“{info.name}” lacks the permission “read”, which the dashboard needs.</p>
          {props.onSignOut && (
            <button type="button" class="button" onClick={props.onSignOut}>
              Sign out
            </button>
          )}
        </Empty>
      ) : error ? (
        <Empty icon="alert" title="Cannot reach Conveyor">
          <p>{error.message}</p>
          <button type="button" class="button" onClick={refreshAll}>
            Try again
          </button>
        </Empty>
      ) : (
        <Loading />
      )}
    </main>
  );
}
