// Draws a silence's audio, and plays it. A silence has `start`, `end` and `gap`, in seconds from the end of
// speech; `gap` is null for a turn end. Positions are percentages, so it fits any width without scaling its text.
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

// A tone sounds at each of `tones`, and a playhead crosses each of `drawings`.
function playButton(silence, clip, tones, label, drawings) {
  const heads = drawings.map((drawing) =>
    drawing.appendChild(svg("rect", { class: "playhead", width: 0, height: "100%" })),
  );
  const button = html("button", { class: "play", "aria-label": label, "aria-pressed": false });
  const follow = (at) => {
    button.setAttribute("aria-pressed", at !== null);
    for (const head of heads) fill(head, { x: place(silence, at ?? 0), width: at === null ? 0 : 2 }, []);
  };
  button.onclick = () =>
    button.getAttribute("aria-pressed") === "true" ? player.stop() : player.play(clip, tones, follow);
  return button;
}
