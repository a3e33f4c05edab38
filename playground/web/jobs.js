// Python does one thing at a time, so each click waits its turn.

import { sayDoing } from "./status.js";

const MS_BEFORE_SAYING_BUSY = 300;

export class Jobs {
  #queue = [];

  constructor(engine, { onChange, onError }) {
    Object.assign(this, { engine, onChange, onError });
  }

  get current() {
    return this.#queue[0];
  }

  // A job is { doing, action, isWanted }. The last is asked when its turn comes.
  add(job) {
    this.#queue.push(job);
    if (this.#queue.length === 1) this.#work();
    else if (!this.engine.isReady) sayDoing(`Starting Python… Next: ${job.doing}`);
  }

  stopAll() {
    this.#queue.splice(1);
    this.engine.stop();
  }

  async #work() {
    this.onChange();
    while (this.current) {
      await this.#do(this.current);
      this.#queue.shift();
      this.onChange();
    }
  }

  async #do(job) {
    let timer;
    try {
      if (!this.engine.isReady) sayDoing("Starting Python…");
      await this.engine.ready();
      sayDoing("");
      timer = setTimeout(sayDoing, MS_BEFORE_SAYING_BUSY, job.doing);
      if (job.isWanted()) await job.action();
    } catch (error) {
      this.onError(error, job);
    } finally {
      clearTimeout(timer);
      sayDoing("");
    }
  }
}
