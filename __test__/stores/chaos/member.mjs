import { setTimeout as pause } from 'node:timers/promises';
import { Remote } from '../../support/processes.mjs';
import { PLANNED_DEATH } from './mishaps.mjs';

const ROLES = new URL('./roles.mjs', import.meta.url);

/** A post in the crew. Whenever its process dies, a new one takes over, and unfinished calls are made again. */
export class Member {
  /** Errors and deaths that no fault explains. */
  surprises = new Set();
  #process;
  #joined;

  constructor(role, site) {
    this.role = role;
    this.site = site;
    this.#start();
  }

  #start() {
    const process = new Remote();
    this.#process = process;
    this.#joined = process.call(ROLES, 'join', this.site, this.role);
    // A death before joining is judged below.
    this.#joined.catch(() => {});
    process.exited.then((status) => {
      if (process !== this.#process) return;
      if (status !== PLANNED_DEATH)
        this.surprises.add(`a ${this.role} ended by itself with ${status}: ${process.output.slice(-2000)}`);
      this.#start();
    });
  }

  /** Calls a function of roles.mjs until it succeeds, or the member is dismissed. */
  async perform(name, ...args) {
    while (this.#process) {
      const process = this.#process;
      try {
        await this.#joined;
        return await process.call(ROLES, name, ...args);
      } catch (error) {
        // A job that the store has lost is about to be added again.
        const isLost = this.site.losing && error.code === 'job_not_found';
        const expected = process !== this.#process || error.code === 'unavailable' || isLost;
        if (!expected) this.surprises.add(`${name} failed with ${error.code}: ${error.message}`);
        await pause(100);
      }
    }
  }

  async kill() {
    const victim = this.#process;
    const dead = victim.kill();
    this.#start();
    await dead;
  }

  async freeze(ms) {
    const victim = this.#process;
    victim.signal('SIGSTOP');
    await pause(ms);
    victim.signal('SIGCONT');
  }

  async dismiss() {
    const last = this.#process;
    this.#process = undefined;
    await last.kill();
  }
}
