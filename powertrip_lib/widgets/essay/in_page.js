// Starts the essay. Its settings live in its address, and its results in the tab.

const KEPT = `powertrip results ${NUMBERS.pageId}`;
const [ADDRESS_EVERY_MS, ASK_EVERY_MS] = [120, 2000];
let resting = null;

/** Browsers allow only so many changes of the address a second, so a drag skips some. */
function remember() {
  if (results.length) sessionStorage.setItem(KEPT, JSON.stringify(results));
  if (resting || addressOf(settings) === location.pathname + location.search + location.hash) return;
  history.replaceState(null, "", addressOf(settings));
  resting = setTimeout(() => {
    resting = null;
    remember();
  }, ADDRESS_EVERY_MS);
}

/** Sends the settings, and passes on each line of the answer as it comes. */
async function ask(what, own, hear, signal) {
  const answer = await fetch(what, { method: "POST", body: JSON.stringify(chosen(own)), signal });
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) hear(JSON.parse(line));
  }
}

async function watchServer() {
  const alive = await fetch("alive", { signal: AbortSignal.timeout(5 * ASK_EVERY_MS) }).then((answer) => answer.ok, () => false);
  say("gone", alive ? "" : "The server has stopped, or cannot be reached. The sliders still work. To train, start powertrip explore again.");
  $("train").disabled = !alive && !running;
  setTimeout(watchServer, ASK_EVERY_MS);
}

function opened() {
  const { settings, unused } = fromAddress(location.search);
  say("unused", unused.length ? `This link has settings that could not be used: ${unused.join(", ")}.` : "");
  return settings;
}

if (NUMBERS.served) results = JSON.parse(sessionStorage.getItem(KEPT) ?? "[]");
begin(opened());
if (NUMBERS.served) watchServer();
addEventListener("popstate", () => show(opened()));
$(location.hash.slice(1))?.scrollIntoView();
