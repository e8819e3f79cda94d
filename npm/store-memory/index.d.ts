export { MemoryStore } from '@conveyor/core';
