// The package is packed once with a 5.x and once with a 6.x version. Where those differ, its own version decides.

export const VERSION: string = require('../package.json').version;

export const IS_VERSION_5 = VERSION.startsWith('5.');
