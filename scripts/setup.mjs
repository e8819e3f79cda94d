// Installs the development dependencies, unless they are all there.
import { run, spawn } from './commands.mjs';

const installed = spawn('npm', ['ls', '--include=dev'], { stdio: 'ignore' }).status === 0;
// npm 10 runs the prepare script of a linked package regardless, so let the user see that build.
if (!installed) run('npm', ['ci', '--include=dev', '--ignore-scripts', '--foreground-scripts']);
