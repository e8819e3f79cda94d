/** `setTimeout` fires at once for any longer delay. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/**
 * Like `setTimeout`, but also for delays beyond its limit of about 25 days. Returns a function that cancels the timer.
 */
export function after(milliseconds: number, callback: () => void): () => void {
  let timer: NodeJS.Timeout;
  const wait = (left: number) => {
    timer = setTimeout(
      () => (left > MAX_TIMER_MS ? wait(left - MAX_TIMER_MS) : callback()),
      Math.min(left, MAX_TIMER_MS),
    );
  };
  wait(milliseconds);
  return () => clearTimeout(timer);
}
