#!/usr/bin/env node
// In huge pages, the unused parts of every connection's buffers take memory too. The allocator turns those pages off for
// the whole process, so only the command, which owns its process, asks for that.
process.env.MIMALLOC_ALLOW_THP ??= '0';

let main;
try {
  ({ main } = require('../dist/integrations/cli.js'));
} catch (error) {
  // The binary did not load. The message says why, and a stack would only bury it.
  console.error(`error: ${error.message}`);
  process.exit(1);
}
main(process.argv.slice(2));
