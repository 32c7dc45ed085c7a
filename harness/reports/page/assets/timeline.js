// Draws one silence. Positions are percentages, so it fits any width without scaling its text.
const LANE_HEIGHT = 50;
const WAVE_HEIGHT = 56;

const share = (silence, seconds) => `${(100 * seconds) / (silence.end - silence.start)}%`;
const place = (silence, at) => share(silence, at - silence.start);

function band(silence, [from, to], kind, y, height) {
  return svg("rect", { class: kind, x: place(silence, from), width: share(silence, to - from), y, height });
}

function canvas(silence, height, label, ...drawn) {
  const quiet = band(silence, [0, Math.min(silence.gap ?? silence.end, silence.end)], "quiet", 0, height);
  return svg("svg", { class: "canvas", height, role: "img", "aria-label": label }, quiet, ...drawn);
}

function waveform(silence, peaks, peakStep, height) {
  const loudest = Math.max(1, ...peaks);
  const bars = peaks.map((peak, at) => `M${at + 0.5} ${-peak}V${peak}`).join("");
  const viewBox = `0 ${-loudest} ${(silence.end - silence.start) / peakStep} ${2 * loudest}`;
  const outline = svg("svg", { viewBox, preserveAspectRatio: "none" }, svg("path", { class: "wave", d: bars }));
  return canvas(silence, height, "Waveform", outline);
}

function axis(silence) {
  const step = Math.ceil((silence.end - silence.start) / 10);
  const ticks = [];
  for (let at = Math.ceil((silence.start + 0.2) / step) * step; at < silence.end - 0.2; at += step) {
    ticks.push(svg("text", { x: place(silence, at), y: 12 }, `${at} s`));
  }
  return svg("svg", { class: "axis", height: 18, "aria-hidden": true }, ...ticks);
}

// The shapes are defined once, in the page, where the key uses them too.
function mark(silence, shape, at, y, title) {
  const tip = svg("title", {}, `${at.toFixed(2)} s: ${title}`);
  return svg("use", { href: `#${shape}`, x: place(silence, at), y }, tip);
}

function laneDrawing(silence, lane) {
  const height = (score) => 33 - 28 * score;
  const scores = lane.scores.flatMap(([at, score, threshold, positive, words]) => [
    ...(threshold === null || threshold > 1 ? [] : [mark(silence, "threshold", at, height(threshold), "threshold")]),
    mark(silence, positive ? "score-over" : "score-under", at, height(score), `score ${words}`),
  ]);
  const events = ["eager", "cancel", "commit", "reply_heard"].flatMap((name) =>
    lane[name].map((at) => mark(silence, name, at, 42, name.replace("_", " "))),
  );
  return canvas(
    silence,
    LANE_HEIGHT,
    lane.why,
    ...lane.vad.map((span) => band(silence, span, "vad", 14, 10)),
    ...lane.llm.map((span) => band(silence, span, "llm", 40.5, 3)),
    ...scores,
    ...events,
  );
}

function playButton(silence, lane, run, clip, drawings) {
  const heads = drawings.map((drawing) =>
    drawing.appendChild(svg("rect", { class: "playhead", width: 0, height: "100%" })),
  );
  const button = html("button", { class: "play", "aria-label": `Play with ${run.name}`, "aria-pressed": false });
  const follow = (at) => {
    button.setAttribute("aria-pressed", at !== null);
    for (const head of heads) fill(head, { x: place(silence, at ?? 0), width: at === null ? 0 : 2 }, []);
  };
  button.onclick = () =>
    button.getAttribute("aria-pressed") === "true" ? player.stop() : player.play(clip, lane.reply_heard, follow);
  return button;
}

function result(silence, lane) {
  const words = silence.gap === null ? `${lane.harm.toFixed(2)} s` : lane.result;
  return html("span", { class: "result", "data-result": lane.result }, words);
}

// The waveform of each way the silence was heard, and under it a lane for each run that heard it so.
function timelines(silence, report, clips) {
  const rows = report.hearings.flatMap((hearing, heard) => {
    const wave = waveform(silence, silence.peaks[heard], report.peakStep, WAVE_HEIGHT);
    const { offset } = silence.lanes[report.runs.findIndex((run) => run.hearing === heard)];
    const lanes = report.runs.flatMap((run, position) => {
      if (run.hearing !== heard) return [];
      const lane = silence.lanes[position];
      const drawing = laneDrawing(silence, lane);
      const play = clips ? [playButton(silence, lane, run, clips[heard], [wave, drawing])] : [];
      const name = html("div", {}, html("b", {}, run.name), result(silence, lane));
      return html(
        "div",
        { class: "lane", style: `--run: ${run.colour}` },
        html("div", { class: "who" }, ...play, name),
        html("div", {}, drawing, html("p", { class: "why" }, lane.why, lane.offset === offset ? "" : ` ${lane.offset}`)),
      );
    });
    const title = html("div", { class: "who" }, hearing === "clean" ? "The user" : `The user, ${hearing}`);
    const user = html("div", {}, axis(silence), wave, html("p", { class: "why" }, offset));
    return [html("div", { class: "lane" }, title, user), ...lanes];
  });
  return html("div", { class: "timelines" }, ...rows);
}
