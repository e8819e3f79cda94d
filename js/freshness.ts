const NONE = Number.POSITIVE_INFINITY;

/** Which of one store's jobs have only just been added, so that whoever awaits them must go first. */
export class Freshness {
  /** How many rings the pump had answered when the two marks were last right. */
  #rings = 0;
  /** The lowest row number that is fresh until the next ring. */
  #from = NONE;
  /** The same for adds that resolve only at that ring, and so are fresh until the one after. */
  #heldFrom = NONE;

  note(seq: number, rings: number, isHeld: boolean): void {
    if (rings !== this.#rings) this.#age(rings);
    if (seq < this.#from) this.#from = seq;
    if (isHeld && seq < this.#heldFrom) this.#heldFrom = seq;
  }

  covers(seq: number, rings: number): boolean {
    if (rings !== this.#rings) this.#age(rings);
    return seq >= this.#from;
  }

  #age(rings: number): void {
    this.#from = rings === this.#rings + 1 ? this.#heldFrom : NONE;
    this.#heldFrom = NONE;
    this.#rings = rings;
  }
}
