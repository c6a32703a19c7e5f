// Runs the workbench notebook once JupyterLab has opened it, so that a reviewer need not know how to.
(async () => {
  async function until(find) {
    while (!find()) await new Promise((resume) => setTimeout(resume, 100));
    return find();
  }
  const app = await until(() => window.jupyterapp);
  await app.restored;

  // In any other JupyterLab, the link to an executed notebook opens a second browser tab instead.
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".rk-screen a[data-notebook]");
    if (!link) return;
    event.preventDefault();
    const kernelPreference = { shouldStart: false, shutdownOnDispose: true }; // Reading needs no kernel.
    app.commands.execute("docmanager:open", { path: link.dataset.notebook, kernelPreference });
  });

  const inFront = () => app.shell.currentWidget;
  const notebook = await until(() => inFront()?.context?.path === "templates/workbench.ipynb" && inFront());
  app.shell.collapseLeft();
  await notebook.context.ready;
  await notebook.sessionContext.ready;
  await until(() => notebook.sessionContext.session?.kernel?.status === "idle" && inFront() === notebook);
  await app.commands.execute("notebook:run-all-cells");
  notebook.context.model.dirty = false; // Running it is not an edit, so leaving asks no question.
  await until(() => notebook.node.querySelector(".rk-screen"));
  notebook.node.querySelector(".rk-screen").scrollIntoView();
})();
