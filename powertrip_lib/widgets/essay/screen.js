// Joins the settings, the controls and the pictures in a browser. still.js does so without one.

const $ = (id) => document.getElementById(id);
let [settings, controls] = [null, []];

/** A chart is drawn at its figure's size, so that its labels are as large as the text around them. */
function roomOf(id) {
  const tallest = document.body.matches(".framed") ? 215 : 0.33 * innerHeight;
  return { em: parseFloat(getComputedStyle($(id)).fontSize), width: $(id).clientWidth, tallest };
}

function put(id, { title, width, height, parts, keys }) {
  const legend = keys.map(({ words, colour, shape }) => `<span><i class="${shape}" style="color:${colour}"></i>${escaped(words)}</span>`);
  $(id).innerHTML = `<figcaption>${escaped(title)}</figcaption>
    <svg role="img" aria-label="${escaped(title)}" width="${width}" height="${height}">${parts.join("")}</svg>
    <div class="keys">${legend.join("")}</div>`;
}

/** Writes sentences only if they have changed, as a screen reader speaks every change. */
function say(id, ...sentences) {
  if ($(id).textContent !== joined(sentences)) $(id).textContent = joined(sentences);
}

/** Takes on new settings, and redraws what follows those that changed, or `everything`. */
function show(next, everything = false) {
  const stale = DRAWN.filter(([, ...names]) => everything || ["example", ...names].some((name) => next[name] !== settings[name]));
  settings = next;
  for (const update of controls) update();
  for (const [draw] of stale) draw(settings, results);
}

function set(name, value) {
  show(changed(settings, name, value));
  remember();
}

function begin(first) {
  settings = first;
  controls = buildControls();
  if ($("save")) connectButtons();
  let drawnWidth = innerWidth; // a phone's height changes as it scrolls
  addEventListener("resize", () => drawnWidth !== (drawnWidth = innerWidth) && show(settings, true));
  show(first, true);
}
