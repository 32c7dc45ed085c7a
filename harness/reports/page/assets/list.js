// The list of silences. Only one page of it is ever in the document, however long it is.
const PAGE_SIZE = 15;

class SilenceList {
  #page = 0;
  #order = { column: null, sign: 1 };
  #matches = [];

  constructor(report, clips) {
    this.report = report;
    this.clips = clips;
    this.collator = new Intl.Collator("en", { numeric: true });
    for (const silence of report.silences) {
      silence.words = [silence.id, silence.text, ...silence.tags].join(" ").toLowerCase();
    }
    for (const id of ["view", "search", "audible"]) byId(id)?.addEventListener("input", () => this.refresh());
    byId("previous").onclick = () => this.#turnTo(this.#page - 1);
    byId("next").onclick = () => this.#turnTo(this.#page + 1);
    for (const button of document.querySelectorAll("[data-sort]")) button.onclick = () => this.#sortBy(button);
    for (const link of document.querySelectorAll("[data-view]")) link.onclick = () => this.#show(link.dataset.view);
    this.refresh();
  }

  refresh() {
    const { silences, worstFirst, views } = this.report;
    const view = byId("view").value;
    const inView = views[view] && new Set(views[view]);
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const audibleOnly = byId("audible")?.checked;
    this.#matches = worstFirst
      .filter((position) => !inView || inView.has(position))
      .map((position) => silences[position])
      .filter((silence) => words.every((word) => silence.words.includes(word)))
      .filter((silence) => !audibleOnly || this.clips.has(silence.id));
    const { column, sign } = this.#order;
    if (column !== null) this.#matches.sort((one, other) => this.#compare(one, other, column, sign));
    this.#turnTo(0);
  }

  #compare(one, other, column, sign) {
    if (column === "id") return sign * this.collator.compare(one.id, other.id);
    // Seconds of waiting and harm to a pause don't share a scale, so pauses stay together, first.
    const byLabel = (one.gap === null) - (other.gap === null);
    const value = (silence) => (column === "gap" ? silence.gap : silence.lanes[column].harm);
    return byLabel || sign * (value(one) - value(other));
  }

  #sortBy(button) {
    const column = button.dataset.sort;
    const first = column === "id" ? 1 : -1;
    const again = this.#order.column === column;
    const undo = again && this.#order.sign !== first;
    this.#order = { column: undo ? null : column, sign: again ? -first : first };
    document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    if (!undo) button.parentNode.setAttribute("aria-sort", this.#order.sign > 0 ? "ascending" : "descending");
    this.refresh();
  }

  #show(view) {
    byId("view").value = view;
    byId("search").value = "";
    this.refresh();
  }

  #turnTo(page) {
    const total = this.#matches.length;
    if (page < 0 || (page > 0 && page * PAGE_SIZE >= total)) return;
    player.stop();
    this.#page = page;
    const first = page * PAGE_SIZE;
    const shown = this.#matches.slice(first, first + PAGE_SIZE);
    byId("rows").replaceChildren(...shown.map((silence) => this.#row(silence)));
    byId("rows").querySelector("button")?.click();
    byId("count").textContent = total ? `${first + 1}–${first + shown.length} of ${total}` : "No silence matches";
    byId("previous").setAttribute("aria-disabled", page === 0);
    byId("next").setAttribute("aria-disabled", first + PAGE_SIZE >= total);
  }

  #row(silence) {
    const opener = html("button", { class: "opener", "aria-expanded": false }, silence.id);
    const row = html(
      "tr",
      { class: "silence" },
      html("th", { scope: "row" }, opener, html("div", { class: "said" }, html("bdi", {}, silence.text))),
      html("td", {}, silence.kind),
      html("td", { class: "thumbnail" }, waveform(silence, silence.peaks[0], this.report.peakStep, 26)),
      ...silence.lanes.map((lane) => html("td", {}, result(silence, lane))),
    );
    row.onclick = () => {
      const opening = opener.getAttribute("aria-expanded") === "false";
      opener.setAttribute("aria-expanded", opening);
      if (opening) return row.after(this.#details(silence, row.children.length));
      player.stop();
      row.nextSibling.remove();
    };
    return row;
  }

  #details(silence, colspan) {
    const words = silence.text ? [html("q", {}, html("bdi", {}, silence.text))] : [];
    const about = html("p", { class: "about" }, ...words, html("span", {}, silence.tags.join(" · ")));
    const drawn = timelines(silence, this.report, this.clips.get(silence.id));
    return html("tr", { class: "details" }, html("td", { colspan }, html("div", {}, about, drawn)));
  }
}

async function startList() {
  const packed = new Blob([fromBase64(byId("silence-data").textContent)]).stream();
  const report = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).json();
  new SilenceList(report, new Map(JSON.parse(byId("clip-data").textContent)));
}

startList();
