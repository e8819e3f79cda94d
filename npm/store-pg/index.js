exports.PgStore = require('@conveyor/core').PgStore;
