// Charts as SVG text. screen.js or still.js says how much room one has, and puts it there.

const { BLUE, SKY, ORANGE, RED, GREEN, INDIGO, YELLOW, GREY, LIGHT, INK } = NUMBERS.colours;
const [PALE_ORANGE, PALE_GREY] = ["#FAECCC", "#EDEDED"];

const escaped = (text) => String(text).replace(/[&<>"]/g, (c) => `&#${c.charCodeAt(0)};`);
const joined = (sentences) => sentences.join(" ").replace(/[ \n]+/g, " ").trim();
const digits = (value, count) => String(+value.toPrecision(count)).replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
const seconds = (value) => `${digits(value, value < 100 ? 2 : 3)}\u00a0s`;
const percent = (share) => `${Math.abs(share) < 0.01 ? digits(100 * share, 1) : digits(Math.round(100 * share), 9)}%`;
const sitesText = (count) => `${digits(count, 9)} site${count === 1 ? "" : "s"}`;

function ticks(top, count, whole) {
  const power = 10 ** Math.floor(Math.log10(top / count));
  const step = Math.max([1, 2, 5, 10].map((one) => one * power).find((one) => top / one <= count), whole ? 1 : 0);
  return range(0, Math.floor(top / step + 1e-9)).map((i) => [i * step, digits(i * step, 6)]);
}

/** Axes from zero up. Each is {label, top}, and may list its own ticks. Marks are in the data's units. */
class Chart {
  constructor(id, title, x, y) {
    const { em, width, tallest } = roomOf(id);
    Object.assign(this, { id, title, em, width, xTop: x.top || 1, yTop: y.top || 1, keys: [] });
    this.height = Math.round(Math.max(Math.min(0.58 * width, tallest), 13 * em));
    const yTicks = y.label ? ticks(this.yTop, 5, y.whole) : [];
    this.left = y.room ? y.room * em : em * (y.label ? 2 + 0.56 * most(yTicks.map(([, text]) => text.length)) : 0.6);
    [this.right, this.top, this.bottom] = [this.width - 1.4 * em, 0.6 * em, this.height - 2.9 * em];
    this.parts = [this.text((this.left + this.right) / 2, this.height - 0.4 * em, x.label, "middle")];
    for (const [at, text] of x.ticks ?? ticks(this.xTop, this.right - this.left < 24 * em ? 5 : 7, x.whole)) {
      this.parts.push(this.text(this.x(at), this.bottom + 1.2 * em, text, "middle"));
    }
    for (const [at, text] of yTicks) {
      this.parts.push(this.text(this.left - 0.4 * em, this.y(at) + 0.35 * em, text, "end"));
      this.line([[0, at], [this.xTop, at]], "#00000012", 1);
    }
    if (y.label) this.parts.push(`<g transform="rotate(-90)">${this.text(-this.bottom / 2, em, y.label, "middle")}</g>`);
    this.line([[0, this.yTop], [0, 0], [this.xTop, 0]], GREY, 1);
  }

  x(value) {
    return this.left + (this.right - this.left) * Math.min(value / this.xTop, 1);
  }

  y(value) {
    return this.bottom - (this.bottom - this.top) * Math.min(value / this.yTop, 100); // what is higher leaves the picture
  }

  text(x, y, words, side) {
    return `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" text-anchor="${side}">${escaped(words)}</text>`;
  }

  points(pairs) {
    return pairs.map(([x, y]) => `${this.x(x).toFixed(1)},${this.y(y).toFixed(1)}`).join(" ");
  }

  line(pairs, colour, width = 2.5, dash = 0) {
    const look = `stroke="${colour}" stroke-width="${(width * this.em) / 13}" stroke-dasharray="${dash}"`;
    this.parts.push(`<polyline points="${this.points(pairs)}" fill="none" stroke-linejoin="round" ${look}/>`);
  }

  upright(x, colour, width = 1.5, dash = 5) {
    this.line([[x, 0], [x, this.yTop]], colour, width, dash);
  }

  /** A shape behind everything else. */
  shade(pairs, colour, kind = "") {
    this.parts.unshift(`<polygon class="${kind}" points="${this.points(pairs)}" fill="${colour}"/>`);
  }

  box(x, toX, y, toY, colour) {
    if (toX <= x) return;
    this.parts.push(`<polygon points="${this.points([[x, y], [toX, y], [toX, toY], [x, toY]])}" fill="${colour}"/>`);
  }

  dot(x, y, colour, { kind = "", name = "", size = 0.25, ring = false } = {}) {
    const look = ring ? `fill="none" stroke="${colour}" stroke-width="${this.em / 7}"` : `fill="${colour}"`;
    const place = `cx="${this.x(x).toFixed(1)}" cy="${this.y(y).toFixed(1)}" r="${size * this.em}"`;
    this.parts.push(`<circle class="${kind}" ${place} ${look}><title>${escaped(name)}</title></circle>`);
  }

  label(x, y, words, side = "start") {
    this.parts.push(this.text(this.x(x) + (side === "start" ? 0.4 : -0.4) * this.em, this.y(y) + 0.35 * this.em, words, side));
  }

  /** An entry of the legend. Its shape is a box, a line, dashes, a dot or a ring. */
  key(words, colour, shape = "box") {
    this.keys.push({ words, colour, shape });
  }

  show() {
    put(this.id, this);
  }
}
