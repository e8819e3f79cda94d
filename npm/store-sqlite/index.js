exports.SqliteStore = require('@conveyor/core').SqliteStore;
