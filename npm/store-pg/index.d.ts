export { PgStore } from '@conveyor/core';
