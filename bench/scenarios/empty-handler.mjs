// What the child processes of handlers.mjs run.
export default async () => {};
