export { SqliteStore } from '@conveyor/core';
