// One copy of the code serves `import` and `require`, so `instanceof` holds between them.
export * from './dist/index.js';
