import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isWindows } from '../../support/platform.mjs';
import { until } from '../../support/signals.mjs';

export const shellSkip = isWindows && "the manual's commands need a Unix shell";

/** A command that keeps running, as in a second terminal. */
export class Terminal {
  #child;
  #closed;
  #unread = '';

  constructor(t, command, options) {
    // The command leads a process group, as in a real terminal, so that a signal also reaches what npx starts.
    this.#child = spawn('sh', ['-c', `exec ${command}`], { ...options, detached: true });
    this.#closed = once(this.#child, 'close');
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        this.#unread += text;
      });
    }
    t.after(() => this.#isRunning && this.stop('SIGKILL'));
  }

  get #isRunning() {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** Resolves with what it has printed since the last call, once that matches `pattern` or the command has ended. */
  async read(pattern) {
    await until(() => pattern.test(this.#unread) || !this.#isRunning);
    const text = this.#unread;
    this.#unread = '';
    return text;
  }

  async prints(expected) {
    const lineCount = expected.split('\n').length - 1;
    assert.equal(await this.read(new RegExp(`(.*\\n){${lineCount}}`)), expected);
  }

  /** Resolves with the address that a server prints as it starts. */
  async address() {
    const pattern = /http:\/\/127\.0\.0\.1:\d+(?=\D)/;
    const text = await this.read(pattern);
    assert.match(text, pattern);
    return text.match(pattern)[0];
  }

  stop(signal) {
    process.kill(-this.#child.pid, signal);
    return this.#closed;
  }

  async stopsCleanlyOn(signal) {
    assert.deepEqual(await this.stop(signal), [0, null]);
    assert.equal(this.#unread, '');
  }
}
