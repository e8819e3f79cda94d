// In Node the client shares its modules with the main entry, so both have the same error classes.
export * from './dist/client/index.js';
