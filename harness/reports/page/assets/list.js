// The list of silences. Only one page of it is ever in the document, however long it is.
// What it shows is in the page's address, as in #show=pauses&find=digits&sort=stock or #silence=ID.
const PAGE_SIZE = 15;
const FIELDS = ["show", "find", "audio", "sort", "order", "page", "silence"];

function address(state) {
  return `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString() || "show=all"}`;
}

class SilenceList {
  #state = {};
  #pages = 1;

  constructor(report, clips) {
    this.report = report;
    this.clips = clips;
    this.collator = new Intl.Collator("en", { numeric: true });
    for (const silence of report.silences) {
      const results = silence.lanes.map((lane) => lane.result);
      silence.words = [silence.id, silence.kind, silence.text, ...silence.tags, ...results].join(" ").toLowerCase();
    }
    byId("view").oninput = ({ target }) => this.#change({ show: target.value });
    byId("search").oninput = ({ target }) => this.#change({ find: target.value });
    byId("audible")?.addEventListener("input", ({ target }) => this.#change({ audio: target.checked && "only" }));
    byId("reset").onclick = () => this.#go({});
    byId("previous").onclick = () => this.#turn(-1);
    byId("next").onclick = () => this.#turn(1);
    for (const button of document.querySelectorAll("[data-sort]")) button.onclick = () => this.#sortBy(button.dataset.sort);
    addEventListener("hashchange", () => this.#followAddress());
    // A link to the address already shown changes nothing, so the browser wouldn't move.
    addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && this.#followAddress());
    if (!this.#followAddress()) this.#draw({});
  }

  // False for the address of a heading, which leaves the list as it is.
  #followAddress() {
    const asked = [...new URLSearchParams(location.hash.slice(1))].filter(([key, value]) => FIELDS.includes(key) && value);
    if (!asked.length) return false;
    this.#draw(Object.fromEntries(asked));
    const opened = this.#state.silence && byId("rows").querySelector("[aria-expanded=true]");
    if (opened) opened.scrollIntoView({ block: "center", inline: "start" });
    else byId("silences").scrollIntoView();
    return true;
  }

  #go(state) {
    this.#draw(state);
    history.replaceState(null, "", address(state));
  }

  #change(changes) {
    this.#go({ ...this.#state, page: null, silence: null, ...changes });
  }

  #turn(step) {
    const page = this.#state.page + step;
    if (page >= 1 && page <= this.#pages) this.#change({ page });
  }

  // Worst first, then best first, then back to the list's own order.
  #sortBy(sort) {
    const [first, second] = sort === "id" ? ["ascending", "descending"] : ["descending", "ascending"];
    if (this.#state.sort !== sort) this.#change({ sort, order: first });
    else this.#change(this.#state.order === first ? { order: second } : { sort: null, order: null });
  }

  #matches({ show, find, audio, sort, order }) {
    const { silences, worstFirst, views, runs } = this.report;
    const inView = Object.hasOwn(views, show) && new Set(views[show]);
    const words = (find || "").toLowerCase().split(/\s+/);
    const matches = worstFirst
      .filter((position) => !inView || inView.has(position))
      .map((position) => silences[position])
      .filter((silence) => words.every((word) => silence.words.includes(word)))
      .filter((silence) => !audio || this.clips.has(silence.id));
    const sign = order === "descending" ? -1 : 1;
    if (sort === "id") return matches.sort((one, other) => sign * this.collator.compare(one.id, other.id));
    const lane = runs.findIndex((run) => `run:${run.name}` === sort);
    if (sort !== "gap" && lane < 0) return matches;
    const value = (silence) => (sort === "gap" ? silence.gap : silence.lanes[lane].harm);
    // Seconds of waiting and harm to a pause don't share a scale, so pauses stay together, first.
    return matches.sort((one, other) => (one.gap === null) - (other.gap === null) || sign * (value(one) - value(other)));
  }

  #draw(state) {
    player.stop();
    const matches = this.#matches(state);
    const asked = matches.findIndex((silence) => silence.id === state.silence);
    this.#pages = Math.max(1, Math.ceil(matches.length / PAGE_SIZE));
    const wanted = asked >= 0 ? Math.floor(asked / PAGE_SIZE) + 1 : parseInt(state.page) || 1;
    const page = Math.min(this.#pages, Math.max(1, wanted));
    this.#state = { ...state, page };
    const first = (page - 1) * PAGE_SIZE;
    const shown = matches.slice(first, first + PAGE_SIZE);
    const opened = state.silence ? matches[asked] : shown[0];
    byId("rows").replaceChildren(...shown.flatMap((silence) => this.#rows(silence, silence === opened)));

    const count = matches.length ? `${first + 1}–${first + shown.length} of ${matches.length}` : "No silence matches";
    byId("count").textContent = state.silence && !opened ? `No silence ${state.silence} here. ${count}` : count;
    byId("view").value = Object.hasOwn(this.report.views, state.show) ? state.show : "all";
    byId("search").value = state.find || "";
    if (byId("audible")) byId("audible").checked = Boolean(state.audio);
    byId("previous").setAttribute("aria-disabled", page === 1);
    byId("next").setAttribute("aria-disabled", page === this.#pages);
    for (const { dataset, parentNode } of document.querySelectorAll("[data-sort]")) {
      parentNode.ariaSort = dataset.sort === state.sort ? (state.order ?? "ascending") : null;
    }
  }

  #rows(silence, isOpen) {
    const opener = html("button", { class: "opener", "aria-expanded": isOpen }, silence.id);
    const row = html(
      "tr",
      { class: "silence" },
      html("th", { scope: "row" }, opener, html("div", { class: "said" }, html("bdi", {}, silence.text))),
      html("td", {}, silence.kind),
      html("td", { class: "thumbnail" }, waveform(silence, silence.peaks[0], this.report.peakStep, 26)),
      ...silence.lanes.map((lane, at) => html("td", { "data-run": this.report.runs[at].name }, ...result(lane))),
    );
    const details = () => this.#details(silence, row.children.length);
    row.onclick = () => {
      const opening = opener.ariaExpanded === "false";
      opener.ariaExpanded = opening;
      if (opening) row.after(details());
      else {
        if (row.nextSibling.querySelector(".play[aria-pressed=true]")) player.stop();
        row.nextSibling.remove();
      }
      this.#state.silence = opening ? silence.id : null;
      history.replaceState(null, "", address(this.#state));
    };
    return isOpen ? [row, details()] : [row];
  }

  #details(silence, colspan) {
    const about = html(
      "p",
      { class: "about" },
      ...(silence.text ? [html("q", {}, html("bdi", {}, silence.text))] : []),
      html("span", {}, silence.tags.join(" · ")),
      html("a", { href: address({ silence: silence.id }) }, "Link to this silence"),
    );
    const drawn = timelines(silence, this.report, this.clips.get(silence.id));
    return html("tr", { class: "details" }, html("td", { colspan }, html("div", {}, about, drawn)));
  }
}

// A table wider than the screen says so, and scrolls under its own headings.
const overflow = new ResizeObserver((entries) =>
  requestAnimationFrame(() => {
    for (const { target } of entries) {
      const frame = target.closest(".scroll");
      frame.parentNode.classList.toggle("wide", frame.scrollWidth > frame.clientWidth + 1);
    }
  }),
);
for (const node of document.querySelectorAll(".scroll, .scroll > table")) overflow.observe(node);

// Once the charts are drawn, so that an address scrolls to where the list will stay.
addEventListener("DOMContentLoaded", async () => {
  const packed = new Blob([fromBase64(byId("silence-data").textContent)]).stream();
  const report = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
  new SilenceList(report, new Map(JSON.parse(byId("clip-data").textContent)));
});
