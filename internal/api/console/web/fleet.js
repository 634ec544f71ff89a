import { call } from "./api.js";
import { badge, boxLink, card, empty, pageHeader, table } from "./components.js";
import { fill, h } from "./dom.js";
import { live } from "./feed.js";
import { time } from "./format.js";

/** @type {import("./routes.js").Page} */
export async function fleetPage(_, signal) {
  const list = h("div");
  await live(signal, (event) => event.type.startsWith("box."), async () => {
    const { boxes } = await call("box.list", {}, signal);
    fill(list, boxes.length === 0 ? empty("No boxes", "Boot one with `berth up`.") : table("Boxes", [
      { title: "Box", cell: (box) => boxLink(box.id, box.name) },
      { title: "State", cell: (box) => badge(box.state, box.state === "running" ? "good" : "neutral") },
      { title: "Booted", cell: (box) => time(box.createdAt) },
    ], boxes, (box) => box.id));
  });
  return h("div", { class: "page" }, pageHeader("Fleet"), card("Boxes", list));
}
