// The least ratio of Conveyor's speed to that of the best peer on the same kind of store, in one run.
// One below 1 accepts a loss.
export const targets = {
  memory: {
    'add-1': 1.5,
    'add-100': 1.5,
    bulk: 1.5,
    'drain-1': 4,
    'drain-100': 8,
    pickup: 1.2,
    'round-trip': 1.2,
  },
  sqlite: { 'add-1': 0.3, 'add-100': 4, bulk: 1, 'drain-1': 1, 'drain-100': 10, pickup: 1 },
  postgres: {
    'add-1': 1.2,
    'add-100': 15,
    bulk: 1.3,
    'drain-1': 0.7,
    'drain-100': 2,
    pickup: 1.3,
    'round-trip': 1.5,
  },
};
