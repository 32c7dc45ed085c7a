// Draws what each run did in one silence, under its waveform.
const LANE_HEIGHT = 50;
const WAVE_HEIGHT = 56;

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

function result(lane) {
  const named = (words) => html("span", { class: "result", "data-result": lane.result }, words);
  return lane.wait === null ? [named(lane.result)] : [named(`${lane.wait.toFixed(2)} s`), html("small", {}, lane.result)];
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
      const play = clips ? [playButton(silence, clips[heard], lane.reply_heard, `Play with ${run.name}`, [wave, drawing])] : [];
      const name = html("div", {}, html("b", {}, run.name), ...result(lane));
      return html(
        "div",
        { class: "lane", style: `--run: ${run.colour}` },
        html("div", { class: "who" }, ...play, name),
        html("div", {}, drawing, html("p", { class: "why" }, lane.why, lane.offset === offset ? "" : ` ${lane.offset}`)),
      );
    });
    const title = html("div", { class: "who" }, report.hearings.length === 1 ? "The caller" : `The caller, ${hearing}`);
    const user = html("div", {}, axis(silence), wave, html("p", { class: "why" }, offset));
    return [html("div", { class: "lane" }, title, user), ...lanes];
  });
  return html("div", { class: "timelines" }, ...rows);
}
