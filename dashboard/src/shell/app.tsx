import { useMemo, useState } from 'preact/hooks';
import { Api } from '../api/client';
import { refreshAll, usePoll } from '../lib/poll';
import { stored } from '../lib/storage';
import { Empty, Loading } from '../ui/notices';
import { SignIn } from './sign-in';
import { useTheme } from './theme';
import { Workspace } from './workspace';

const INFO_INTERVAL_MS = 10_000;

const tabToken = stored('sessionStorage', 'token');
const deviceToken = stored('localStorage', 'token');

/** Decides between the sign-in form and the dashboard proper. */
export function App() {
  const theme = useTheme();
  const [token, setToken] = useState(() => tabToken.get() ?? deviceToken.get());
  const [gate, setGate] = useState<'open' | 'signed-out' | 'rejected'>('open');

  function signIn(accepted: string, remember: boolean) {
    (remember ? deviceToken : tabToken).set(accepted);
    setToken(accepted);
    setGate('open');
  }

  function signOut(reason: 'signed-out' | 'rejected') {
    tabToken.set(null);
    deviceToken.set(null);
    setToken(null);
    setGate(reason);
  }

  const api = useMemo(() => new Api(token, () => signOut(token ? 'rejected' : 'signed-out')), [token]);

  if (gate !== 'open') return <SignIn rejected={gate === 'rejected'} onSignIn={signIn} />;
  return <Connect api={api} theme={theme} onSignOut={token ? () => signOut('signed-out') : undefined} />;
}

function Connect(props: Omit<Parameters<typeof Workspace>[0], 'info'>) {
  const { value: info, error } = usePoll('info', (signal) => props.api.info(signal), INFO_INTERVAL_MS);
  if (info) return <Workspace {...props} info={info} />;
  return (
    <main class="centred">
      {error ? (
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
