const LABEL_WIDTH = 26;
const BAR_WIDTH = 16;
const FRAME_MS = 50;

function row(label, percent, note = '') {
  const name = label.length > LABEL_WIDTH ? `…${label.slice(1 - LABEL_WIDTH)}` : label;
  const bar = '█'.repeat(Math.round((percent / 100) * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
  const text = `${name.padEnd(LABEL_WIDTH)} ${bar} ${String(Math.floor(percent)).padStart(3)}%  ${note}`;
  // A file's name must not be able to drive the terminal.
  return `${text.replace(/\p{Cc}/gu, '?').trimEnd()}\n`;
}

/** Moving bars for the running tasks, below a row for each finished one. Off a terminal, only those rows. */
export class ProgressBars {
  #output;
  #timer = setInterval(() => this.#draw(), FRAME_MS);
  #running = new Map();
  #finished = '';
  #barsOnScreen = 0;

  constructor(output) {
    this.#output = output;
  }

  update(label, percent) {
    this.#running.set(label, percent);
  }

  finish(label, note) {
    this.#finished += row(label, this.#running.get(label) ?? 0, note);
    this.#running.delete(label);
  }

  close() {
    clearInterval(this.#timer);
    this.#draw();
  }

  #draw() {
    const bars = this.#output.isTTY ? [...this.#running].map(([label, percent]) => row(label, percent)) : [];
    const erase = this.#barsOnScreen > 0 ? `\x1b[${this.#barsOnScreen}F\x1b[J` : '';
    this.#output.write(erase + this.#finished + bars.join(''));
    this.#finished = '';
    this.#barsOnScreen = bars.length;
  }
}
