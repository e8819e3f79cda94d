import { setTimeout as pause } from 'node:timers/promises';
import { LEASE_MS } from './plan.mjs';

export const FLOOD = "flood a worker's store with reads";

/**
 * This fault strikes alone, since a kill would set free whatever it had left hanging. `prepare()` is called when
 * the replica is about to be cut off, and gives the function that makes good what producers have lost.
 */
export function lossesFor({ failover }, random, prepare) {
  return {
    async 'lose the last writes'() {
      const makeGood = prepare();
      await failover.cutOff();
      await pause(random.below(LEASE_MS / 2));
      await failover.failOver();
      await Promise.all([makeGood(), failover.addReplica()]);
    },
  };
}

/** The faults that can strike this database and crew, by name. `afterCrowds()` resolves once no crowd is under way. */
export function faultsFor({ kind, server, proxy }, crew, random, afterCrowds) {
  const { producers, workers, observers, consumers, readers } = crew;
  const everyone = Object.values(crew).flat();
  // A freeze is not awaited, so that it overlaps with the faults that follow.
  const freezes = [];
  const freeze = (members, ms) => void freezes.push(random.pick(members).freeze(ms));

  const common = {
    'kill a worker': () => random.pick(workers).kill(),
    'kill a producer': () => random.pick(producers).kill(),
    'kill an observer': () => random.pick(observers).kill(),
    'kill a consumer': () => random.pick(consumers).kill(),
    'kill a reader': () => random.pick(readers).kill(),
    'freeze a worker past its lease': () => freeze(workers, LEASE_MS * 1.5 + random.below(LEASE_MS)),
    'freeze any process': () => freeze(everyone, random.below(LEASE_MS)),
    // It strikes alone, so that no other fault can excuse a lease that it costs. A crowd counts as a fault,
    // since its large commits keep all others from writing to SQLite, and its hub may kill a worker.
    [FLOOD]: async () => {
      await Promise.all([...freezes.splice(0), afterCrowds()]);
      await random.pick(workers).perform('flood');
    },
  };
  // SQLite lives in its clients, so its crash is the death of them all.
  if (!server)
    return { ...common, 'crash the database': () => Promise.all(everyone.map((one) => one.kill())) };

  return {
    ...common,
    'crash the database': () => server.crash().then(server.start),
    'cut every connection': () => proxy.cut(),
    'lose traffic, then cut': async () => {
      proxy.silence();
      await pause(random.below(LEASE_MS / 2));
      proxy.cut();
    },
    ...(kind === 'redis' && {
      'flush the scripts': () => server.command('SCRIPT', 'FLUSH'),
      'end every subscription': () => server.command('CLIENT', 'KILL', 'TYPE', 'pubsub'),
    }),
  };
}
