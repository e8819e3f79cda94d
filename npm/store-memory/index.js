exports.MemoryStore = require('@conveyor/core').MemoryStore;
