// Line icons on a grid of 24.

import { drawing } from "../lib/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  upload: "M12 16V4M7 9l5-5 5 5M4 15v5h16v-5",
  download: "M12 4v12M7 11l5 5 5-5M5 20h14",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  key: "M8 11a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM11.5 12.5 20 4M16.5 7.5l3 3",
  theme: `${RING}M12 3v18M12 8h8M12 12h9M12 16h8`,
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  left: "M14 6l-6 6 6 6",
  right: "M10 6l6 6-6 6",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  good: `${RING}M8 12l3 3 5-6`,
  info: `${RING}M12 11v6M12 7v1`,
  warning: "M12 4 2 20h20zM12 10v4M12 17v.1",
  pulse: "M2 13h5l3-8 4 14 3-6h5",
};

export const icon = (name) => drawing("icon", 24, 24, PATHS[name]);
