// Every path below the package's main entry leads here.
import { outOfReach } from './out-of-reach.js';

throw outOfReach("A deep import of BullMQ's files", "Import from 'bullmq' itself");
