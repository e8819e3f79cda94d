// A child process's side of the link that processes.mjs makes.
import { Mailbox } from './mailbox.mjs';

const inbox = new Mailbox();
process.on('message', ([type, value]) => inbox.put(type, value));
// Workers would keep an orphan running for ever.
process.on('disconnect', () => process.exit(1));

/** Resolves with the value of the parent's next `tell(type, value)`. */
export const told = (type) => inbox.next(type);

export const report = (type, value) => void process.send([type, value]);
