// Shows one silence at a time. Keys act in the order they were pressed, each once the last has been saved.
const PLAY_FROM_S = -1.5;
const FETCHED_AHEAD = 3;
const NAMES = { complete: "turn end", incomplete: "pause", drop: "dropped" };

const visited = [];
const fetched = new Map();
let upcoming = [];
let shown = null;
let play = () => {};

async function ask(path, body) {
  const init = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, init).catch(() => null);
  if (!response || response.status === 404) {
    throw new Error("the review has stopped. Earlier keys are saved; run replay review again, and use its new page");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function fetchSilence(id) {
  const asking = () => ask(`silence?${new URLSearchParams({ id })}`).catch((error) => ({ id, error: error.message }));
  if (!fetched.has(id)) fetched.set(id, asking());
  return fetched.get(id);
}

async function refreshQueue() {
  const kind = byId("kind").value;
  const asked = new URLSearchParams({ length: visited.length + FETCHED_AHEAD + 1, ...(kind && { kind }) });
  const { ids, counts, scored, scoring } = await ask(`queue?${asked}`);
  const seen = new Set(visited);
  upcoming = ids.filter((id) => !seen.has(id));
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const model = scoring ? ` · the model has scored ${scored}` : "";
  byId("progress").textContent = `${counts.reviewed} of ${total} reviewed${model}`;
  for (const option of [...byId("kind").options].slice(1)) {
    option.textContent = `${option.dataset.name} (${counts[option.value]})`;
  }
  return scoring;
}

function reason({ kind, label, verdict, leftOut, score }) {
  if (verdict) return `Reviewed: ${NAMES[verdict]}`;
  if (kind === "left-out") return `Left out by import: ${leftOut}`;
  if (kind === "cut-off") return `Labelled a ${NAMES[label]} that the other side cut into`;
  const doubted = score !== null && score > 0.5 !== (label === "complete");
  return `Labelled a ${NAMES[label]}${doubted ? `; the model disagrees (${Math.round(100 * score)} % for a turn end)` : ""}`;
}

function lastAndNextWords({ sides: [user], text, gap, reply }) {
  const said = (keep) => user.words.filter(([start, end]) => keep(start + end)).map((word) => word[2]).join(" ");
  const onsets = [gap !== null && `goes on after ${gap.toFixed(1)} s`, reply !== null && `other side at ${reply.toFixed(1)} s`];
  const silence = html("mark", {}, onsets.filter(Boolean).join(", ") || "silence");
  return html("p", { class: "said" }, said((at) => at < 0) || text.slice(-200), silence, said((at) => at >= 0));
}

// Each word goes on the first of three rows that has room for it.
function wordsDrawing(silence, words) {
  const letterS = (7.5 * (silence.end - silence.start)) / (byId("silence").clientWidth - 136);
  const freeFrom = [-Infinity, -Infinity, -Infinity];
  const texts = words.map(([start, , word]) => {
    const free = freeFrom.findIndex((from) => from <= start);
    const row = free < 0 ? freeFrom.indexOf(Math.min(...freeFrom)) : free;
    freeFrom[row] = start + (word.length + 1) * letterS;
    return svg("text", { x: place(silence, start), y: 13 + 14 * row }, word);
  });
  return svg("svg", { class: "words", height: 46, "aria-hidden": true }, ...texts);
}

function drawing(silence) {
  const quiet = { ...silence, gap: Math.min(silence.gap ?? Infinity, silence.end) };
  const zero = place(silence, 0);
  // A full-scale peak past the end keeps a silent side from being drawn as a loud one.
  const waves = silence.sides.map((side) => waveform(quiet, [...side.peaks, 0, 0, 100], silence.peakStep, 76));
  const clip = { ...silence.clip, from: PLAY_FROM_S };
  const button = playButton(silence, clip, [], "Play", waves);
  play = (from) => {
    const wasPlaying = button.getAttribute("aria-pressed") === "true";
    player.stop();
    clip.from = from ?? PLAY_FROM_S;
    if (from !== undefined || !wasPlaying) button.click();
  };
  const sides = waves.map((wave, side) => {
    wave.append(svg("line", { class: "zero", x1: zero, x2: zero, y2: "100%" }));
    wave.onclick = ({ clientX }) => {
      const { left, width } = wave.getBoundingClientRect();
      play(silence.start + ((clientX - left) / width) * (silence.end - silence.start));
    };
    const lane = html("div", {}, wave, wordsDrawing(silence, silence.sides[side].words));
    return html("div", { class: side ? "side" : "side user" }, html("b", {}, side ? "Other side" : "User"), lane);
  });
  const title = html("div", {}, html("h2", {}, reason(silence)), html("p", { class: "note", id: "name" }, silence.id));
  const times = html("div", { class: "side" }, html("span"), axis(silence));
  return [html("div", { class: "why" }, button, title), lastAndNextWords(silence), times, ...sides];
}

async function show(id) {
  const silence = id && (await fetchSilence(id));
  fetched.delete(id);
  player.stop();
  [shown, play] = [id, () => {}];
  if (id && visited.at(-1) !== id) visited.push(id);
  const notice = (title, text) => [html("h2", {}, title), html("p", { id: "name" }, text)];
  byId("silence").replaceChildren(
    ...(!id
      ? notice("Nothing more here", "Everything is saved. Reload the page to see any that you skipped.")
      : silence.error
        ? notice(`This silence can't be shown: ${silence.error}`, id)
        : drawing(silence)),
  );
  const current = silence?.verdict ?? (silence?.leftOut ? "drop" : silence?.label);
  for (const button of document.querySelectorAll("[data-verdict]")) {
    button.classList.toggle("current", button.dataset.verdict === current);
  }
  // A browser plays nothing until the first key or click.
  if (navigator.userActivation?.hasBeenActive ?? true) play(PLAY_FROM_S);
  upcoming.filter((next) => next !== id).slice(0, FETCHED_AHEAD).forEach(fetchSilence);
}

async function showNext() {
  await refreshQueue();
  await show(upcoming[0]);
}

async function decide(verdict) {
  if (!shown) return;
  await ask("decide", { id: shown, verdict });
  tell(`Saved: ${NAMES[verdict]}, ${shown}`);
  await showNext();
}

async function undo() {
  const { id } = await ask("undo", {});
  tell(`Undone: ${id}`);
  fetched.delete(id);
  if (shown) visited.pop();
  await refreshQueue();
  await show(id);
}

async function back() {
  if (shown && visited.length > 1) visited.pop();
  await show(visited.at(-1));
}

function tell(text, failed = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("failed", failed);
}

const ACTIONS = {
  e: () => decide("complete"),
  p: () => decide("incomplete"),
  d: () => decide("drop"),
  u: undo,
  " ": () => play(),
  l: () => play(-Infinity),
  arrowleft: back,
  arrowright: showNext,
};

// After a failure the keys that are waiting were meant for another silence, so they are forgotten.
let waiting = Promise.resolve();
let failures = 0;
function inTurn(action) {
  const before = failures;
  waiting = waiting.then(() => before === failures && action()).catch((error) => {
    failures += 1;
    tell(`Not done: ${error.message}.`, true);
  });
}

addEventListener("keydown", (event) => {
  const withCommand = event.ctrlKey || event.metaKey;
  const key = event.key.toLowerCase();
  const action = withCommand ? key === "z" && undo : !event.altKey && ACTIONS[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) inTurn(action);
});
for (const button of byId("keys").children) button.onclick = () => inTurn(ACTIONS[button.dataset.key]);
byId("kind").onchange = () => {
  byId("kind").blur();
  inTurn(() => ((visited.length = 0), showNext()));
};

async function followScoring() {
  if (await refreshQueue().catch(() => false)) setTimeout(followScoring, 2000);
}
inTurn(showNext);
inTurn(followScoring);
