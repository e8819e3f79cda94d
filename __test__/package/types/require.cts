import conveyor = require('@conveyor/core');
import client = require('@conveyor/core/client');
import memory = require('@conveyor/store-memory');

import { typeOf } from './expect.cjs';

export const store = new memory.MemoryStore();
typeOf(store).is<conveyor.MemoryStore>();

new conveyor.Worker<number, string>('numbers', (job) => job.data.toFixed(), { store });
typeOf(new client.Client({ url: '/ops' }).queue<number>('numbers')).is<client.ClientQueue<number>>();
