// Which of a model's targets a page shows. The choice is in the address.

import { navigate } from "../lib/router.js";
import { select } from "../ui/fields.js";

export const chosenTarget = (targets, query) =>
  targets[parseInt(query.get("target"))] ?? targets[0];

export function targetPicker(targets, target) {
  const onchange = (event) =>
    navigate(`${location.hash.split("?")[0]}?target=${event.target.value}`, { replace: true });
  return (
    targets.length > 1 &&
    select([...targets.entries()], targets.indexOf(target), { "aria-label": "Target", onchange })
  );
}
