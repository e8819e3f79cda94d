/**
 * Copies a grant so that JSON keeps all of it. JSON would drop a `queues` that is inherited, a getter or `undefined`, and
 * the grant would then stand for all queues.
 */
export function plainGrant<Given>(grant: Given): Given {
  if (typeof grant !== 'object' || grant === null || Array.isArray(grant)) return grant;
  const known = ['token', 'name', 'allow', 'queues'].filter((key) => key in grant);
  const plain = { ...grant, ...Object.fromEntries(known.map((key) => [key, Reflect.get(grant, key)])) };
  if (known.includes('queues') && (plain.queues === undefined || plain.queues === null))
    throw new TypeError(`Invalid queues: it is ${plain.queues}; for all queues, leave it out`);
  return plain;
}
