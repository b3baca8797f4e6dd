// Sliders and menus. They are the browser's own elements, so they have labels and work by keyboard.

const shownValue = (settings, name) => ({ ...settings, share: settings.alpha, alpha: weights(settings)[0], beta: weights(settings)[1] })[name];

/** A slider, and a readout that can be typed into. Each builder returns what brings it up to date. */
function slider(place, id, name) {
  const field = FIELDS[name];
  place.innerHTML = `<label for="${id}">${field.label}</label><input type="range" id="${id}" name="${name}" min="0">
    <input type="text" aria-label="${field.label}, typed" aria-describedby="${id}-problem" autocomplete="off" spellcheck="false">
    <small id="${id}-problem" role="alert"></small>`;
  const [, handle, readout, problem] = place.children;
  const attempt = (value) => {
    try {
      set(name, value());
    } catch (error) {
      problem.textContent = error.message;
    }
  };
  handle.oninput = () => attempt(() => field.stops(settings)[handle.value]);
  readout.onchange = () => attempt(() => field.parse(readout.value, settings));
  return () => {
    const [value, stops] = [shownValue(settings, name), field.stops(settings)];
    place.hidden = value === null;
    if (place.hidden) return;
    const gaps = stops.map((stop) => Math.abs(stop - value));
    handle.max = stops.length - 1;
    handle.value = gaps.indexOf(least(gaps));
    handle.setAttribute("aria-valuetext", (readout.value = field.text(value)));
    problem.textContent = "";
  };
}

function fill(select, options, value) {
  const html = options.map(([own, title]) => `<option value="${escaped(own)}">${escaped(title)}</option>`).join("");
  if (select.dataset.options !== html) select.innerHTML = select.dataset.options = html;
  select.value = value;
}

function menu(place, id, name) {
  place.innerHTML = `<label for="${id}">${FIELDS[name].label}</label><select id="${id}" name="${name}"></select>`;
  place.lastChild.onchange = (event) => set(name, event.target.value);
  return () => fill(place.lastChild, FIELDS[name].options(settings), settings[name]);
}

function buttons(place, id, name) {
  const button = ([value, title]) => `<label><input type="radio" name="${name}" value="${value}"> ${title}</label>`;
  place.innerHTML = `<fieldset><legend>${FIELDS[name].label}</legend>${FIELDS[name].options(settings).map(button).join("")}</fieldset>`;
  place.onchange = (event) => set(name, event.target.value);
  return () => place.querySelectorAll("input").forEach((one) => (one.checked = one.value === settings[name]));
}

function presets(place, id) {
  place.innerHTML = `<label for="${id}">Preset of U</label><select id="${id}"></select>`;
  const known = Object.entries(NUMBERS.presets).map(([title, size]) => [size, title]);
  place.lastChild.onchange = (event) => event.target.value && set("size", Number(event.target.value));
  return () => fill(place.lastChild, [["", "None"], ...known], known.some(([size]) => size === settings.size) ? settings.size : "");
}

function following(place) {
  place.innerHTML = `<label><input type="checkbox"> α and β follow the update size</label>`;
  const box = place.querySelector("input");
  box.onchange = () => set("alpha", box.checked ? null : weights(settings)[0]);
  return () => (box.checked = settings.alpha === null);
}

/** Builds every control that the page asks for. */
function buildControls() {
  return [...document.querySelectorAll("[data-control]")].map((place, i) => {
    const [kind, name] = place.dataset.control.split(" ");
    place.classList.add("control", kind);
    return { slider, menu, buttons, presets, following }[kind](place, `control-${i}`, name);
  });
}
