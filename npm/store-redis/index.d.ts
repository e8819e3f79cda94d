export { RedisStore } from '@conveyor/core';
