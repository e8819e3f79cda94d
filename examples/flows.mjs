// Counts the words of each chapter in a job of its own; their parent runs last, and adds them up.
import { FlowProducer, MemoryStore, Worker } from '@conveyor/core';

const chapters = ['It was a dark night', 'Nothing happened', 'Then the sun rose'];
const store = new MemoryStore();

const { job: book, children } = await new FlowProducer({ store }).add({
  name: 'total',
  queueName: 'books',
  data: { title: 'A Short Night' },
  children: chapters.map((text) => ({ name: 'count', queueName: 'chapters', data: { text } })),
});
console.log(`The parent is ${book.state}, with ${children.length} children`);

async function addUp(job) {
  const counts = Object.values(await job.getChildrenValues());
  return counts.reduce((sum, count) => sum + count, 0);
}

new Worker('chapters', (job) => job.data.text.split(' ').length, { store, concurrency: 3 });
new Worker('books', addUp, { store });

console.log(`${book.data.title} has ${await book.waitUntilFinished()} words`);
await store.disconnect();
