import { h, svg } from "../core/dom.js";

// Strokes on a grid of 20 by 20.
const PATHS = {
  overview: "M2 10h3.5L8 4l4 12 2.5-6H18",
  catalogue: "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z",
  agents: "M10 3a3.2 3.2 0 100 6.4A3.2 3.2 0 0010 3zM3.5 17c.6-3 3.2-4.5 6.5-4.5s5.9 1.5 6.5 4.5",
  people: "M7.5 4a2.8 2.8 0 100 5.6 2.8 2.8 0 000-5.6zM2 16.5c.5-2.7 2.7-4 5.5-4s5 1.3 5.5 4M13 4.3a2.8 2.8 0 010 5M15 12.8c1.6.6 2.7 1.8 3 3.7",
  approvals: "M10 2.5a7.5 7.5 0 100 15 7.5 7.5 0 000-15zM6.8 10.2L9 12.5l4.3-4.7",
  pins: "M6.5 3h7M8 3v5l-3 4h10l-3-4V3M10 12v5.5",
  audit: "M4.5 2.5h11v15h-11zM7.5 6.5h5M7.5 10h5M7.5 13.5h3",
  alert: "M10 3l8 13.5H2zM10 8.5v3.5M10 14.2v.1",
  info: "M10 2.5a7.5 7.5 0 100 15 7.5 7.5 0 000-15zM10 9.5v4M10 6.5v.1",
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}

export function brand() {
  return h("div.brand", {}, h("img", { src: "/admin/console/favicon.svg", alt: "" }), "Regleta");
}
