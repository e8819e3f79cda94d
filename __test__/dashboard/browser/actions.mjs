// What a user does on several pages, and ways to arrange what those pages show.
import { button } from '../../support/browser.mjs';
import { collect } from '../../support/signals.mjs';

export const dialog = (page) => page.getByRole('dialog').last();

/** Waits for text that is a part of an element's text. */
export const reads = (scope, text) => scope.getByText(text).first().waitFor();

export async function fillIn(page, fields, accept) {
  for (const [label, text] of Object.entries(fields)) {
    await dialog(page).getByLabel(label, { exact: true }).fill(text);
  }
  await button(dialog(page), accept).click();
}

export async function search(page, text) {
  await page.getByLabel('Search id, data, error').fill(text);
  await page.keyboard.press('Enter');
}

/** Adds the jobs, and runs them until each has emitted `event`. No worker is left running. */
export async function runAll({ queue, work }, jobs, handler, event = 'failed') {
  const worker = work(handler);
  const [, added] = await Promise.all([collect(worker, event, jobs.length), queue.addBulk(jobs)]);
  await worker.close();
  return added;
}

/** Lets the next request to `url` reach the server, and drops its answer. */
export function loseAnswer(page, url) {
  return page.route(
    url,
    async (route) => {
      await route.fetch();
      await route.abort();
    },
    { times: 1 },
  );
}
