const views = document.querySelectorAll(".view");
for (const view of views) {
  view.querySelector("input").addEventListener("input", ({ target }) => {
    for (const part of view.querySelectorAll("[data-stop]")) {
      part.toggleAttribute("hidden", part.dataset.stop !== target.value);
    }
  });
}
document.querySelector("#view")?.addEventListener("change", ({ target }) => {
  views.forEach((view, index) => view.toggleAttribute("hidden", index !== target.selectedIndex));
});
