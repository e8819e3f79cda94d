exports.RedisStore = require('@conveyor/core').RedisStore;
