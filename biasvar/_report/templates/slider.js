const views = [...document.querySelectorAll(".view")];
const valuesOf = (view) => JSON.parse(view.dataset.values);  // as text, since a path may hold words
// By estimator and parameter, the value that was last chosen. A cell whose grid lacks it does not overwrite it.
const chosen = new Map();

function showStop(view, stop) {
  const input = view.querySelector("input");
  input.value = stop;
  input.setAttribute("aria-valuetext", JSON.parse(view.dataset.spoken)[stop]);
  for (const part of view.querySelectorAll("[data-stop]")) {
    part.toggleAttribute("hidden", Number(part.dataset.stop) !== stop);
  }
}

function remember(view) {
  chosen.set(view.dataset.family, valuesOf(view)[view.querySelector("input").valueAsNumber]);
}

// Nearest by ratio where the values allow, as penalties are spaced. It is -1 where there is no measure of nearness.
function nearestStop(view, wanted) {
  const values = valuesOf(view);
  if (values.includes(wanted)) return values.indexOf(wanted);
  const scale = wanted > 0 && values[0] >= 0 ? Math.log : Number;
  const gaps = values.map((value) => Math.abs(scale(value) - scale(wanted)));
  return gaps.indexOf(Math.min(...gaps));
}

function showView(view) {
  for (const each of views) each.toggleAttribute("hidden", each !== view);
  const stop = nearestStop(view, chosen.get(view.dataset.family));
  if (stop >= 0) showStop(view, stop);
  else remember(view);
}

for (const view of views) {
  view.querySelector("input").addEventListener("input", ({ target }) => {
    showStop(view, target.valueAsNumber);
    remember(view);
  });
}
document.querySelector("#view")?.addEventListener("change", ({ target }) => showView(views[target.selectedIndex]));
for (const control of document.querySelectorAll("#explore [disabled]")) control.disabled = false;
document.querySelector("#no-script")?.remove();
if (views.length) showView(views[0]);
