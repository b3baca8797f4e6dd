// Starts a panel in a notebook's frame. frame.js passes its messages to the kernel and back.

const post = (message) => parent.postMessage(message, "*");
const listeners = new Map();

function remember() {
  post({ settings, results });
}

/** Sends the settings, and passes on each piece of the answer as it comes. */
function ask(what, own, hear, signal) {
  const id = String(Math.random());
  post({ ask: what, id, chosen: chosen(own) });
  return new Promise((done, stopped) => {
    listeners.set(id, (news) => (news ? hear(news) : done()));
    signal?.addEventListener("abort", () => stopped(post({ ask: "stop", id })));
  }).finally(() => listeners.delete(id));
}

addEventListener("message", ({ source, data }) => {
  if (source !== parent) return;
  if (!data.settings) return listeners.get(data.id)?.(data.news);
  ({ results } = data);
  show(data.settings, true);
});
new ResizeObserver(() => post({ height: document.documentElement.offsetHeight })).observe(document.documentElement);
begin(startOf(NUMBERS.start.example));
post({ ready: true });
