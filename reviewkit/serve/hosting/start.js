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
    const kernelPreference = { shutdownOnDispose: true };
    app.commands.execute("docmanager:open", { path: link.dataset.notebook, kernelPreference });
  });

  const inFront = () => app.shell.currentWidget;
  const notebook = await until(() => inFront()?.context?.path === "templates/workbench.ipynb" && inFront());
  app.shell.collapseLeft();
  await notebook.context.ready;
  // No key or menu can then change what a cell is, or remove it.
  for (const cell of notebook.context.model.cells) {
    for (const what of ["editable", "deletable"]) cell.setMetadata(what, false);
  }
  await notebook.sessionContext.ready;
  await until(() => notebook.sessionContext.session?.kernel?.status === "idle" && inFront() === notebook);
  await app.commands.execute("notebook:run-all-cells");
  notebook.context.model.dirty = false; // Running it is not an edit, so leaving asks no question.
  await until(() => notebook.node.querySelector(".rk-screen"));
  notebook.node.querySelector(".rk-screen").scrollIntoView();
})();
