// The notebook's side of a panel. The frame keeps the notebook's styles and keyboard shortcuts away from it.

function render({ model, el }) {
  const frame = Object.assign(document.createElement("iframe"), { title: "Explorer", sandbox: "allow-scripts" });
  frame.style.cssText = "display:block;width:100%;border:0";
  frame.srcdoc = model.get("html");
  const post = (message) => frame.contentWindow?.postMessage(message, "*");
  let own = false;
  const postState = () => own || post({ settings: model.get("settings"), results: model.get("results") });
  const hear = ({ source, data }) => {
    if (source !== frame.contentWindow) return;
    if (data.ready) postState();
    if (data.height) frame.style.height = `${data.height}px`;
    if (data.ask) model.send(data);
    if (data.settings) {
      own = true; // an echo would pull a slider back during a drag
      model.set("settings", data.settings);
      model.set("results", data.results);
      model.save_changes();
      own = false;
    }
  };
  addEventListener("message", hear);
  model.on("change:settings", postState);
  model.on("msg:custom", post);
  el.append(frame);
  return () => removeEventListener("message", hear);
}

export default { render };
