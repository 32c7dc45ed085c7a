const TONE_HZ = 660;
const TONE_S = 0.35;

// Plays one clip at a time, with a tone wherever the agent's reply was heard.
class Player {
  #context = null;
  #playing = null;

  // `onTime` is told the time from the end of speech at every frame, and null once it is over.
  // A clip plays from its `from`, if it has one.
  async play(clip, replies, onTime) {
    this.stop();
    const context = (this.#context ??= new AudioContext());
    const playing = (this.#playing = { sources: [], onTime });
    await context.resume();
    const buffer = await context.decodeAudioData(fromBase64(clip.url.split(",")[1]).buffer);
    if (this.#playing !== playing) return;

    const from = Math.max(clip.start, clip.from ?? clip.start);
    const endOfSpeech = context.currentTime + 0.05 - from;
    const speech = new AudioBufferSourceNode(context, { buffer });
    speech.connect(context.destination);
    speech.start(endOfSpeech + from, from - clip.start);
    playing.sources = [speech, ...replies.map((at) => this.#tone(endOfSpeech + at))];

    const end = Math.max(clip.start + buffer.duration, ...replies.map((at) => at + TONE_S));
    const follow = () => {
      if (this.#playing !== playing) return;
      const now = context.currentTime - endOfSpeech;
      if (now > end) return this.stop();
      onTime(Math.max(from, now));
      requestAnimationFrame(follow);
    };
    follow();
  }

  stop() {
    const playing = this.#playing;
    this.#playing = null;
    playing?.sources.forEach((source) => source.stop());
    playing?.onTime(null);
  }

  #tone(when) {
    const tone = new OscillatorNode(this.#context, { frequency: TONE_HZ });
    const level = new GainNode(this.#context, { gain: 0 });
    level.gain.setTargetAtTime(0.12, when, 0.005);
    level.gain.setTargetAtTime(0, when + TONE_S - 0.08, 0.015);
    tone.connect(level).connect(this.#context.destination);
    tone.start(when);
    tone.stop(when + TONE_S);
    return tone;
  }
}

const player = new Player();
