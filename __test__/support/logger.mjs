import { until } from './signals.mjs';

/** A `logger` that keeps what it is told, as `level: text` lines. `sees` resolves with the first that matches. */
export function recordingLogger() {
  const lines = [];
  const at =
    (level) =>
    (...parts) =>
      lines.push(`${level}: ${parts.map((part) => part?.stack ?? part).join(' ')}`);
  return {
    logger: { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') },
    lines,
    sees: (pattern) => until(() => lines.find((line) => pattern.test(line))),
  };
}
