// Says what has become of the server, without waiting for a save to fail.

const ASK_EVERY_MS = 2000;
const LONGEST_ASK_MS = 5000;
const KEPT = "What you have typed is kept in this browser.";
const TROUBLES = {
  lost: `The server cannot be reached. ${KEPT} This message will change when the server is back.`,
  withdrawn: `This link was withdrawn, so nothing more can be saved through it. ${KEPT} Ask the lead for a new link.`,
  ended: `The server has stopped this page’s kernel, or was restarted. ${KEPT} Reload the page.`,
};

function watchConnection(kernel, signal, report) {
  if (!kernel) return;
  const address = `${kernel.serverSettings.baseUrl}api/kernels/${kernel.id}`;
  const token = new URLSearchParams(location.search).get("token") || kernel.serverSettings.token;
  let hasRestarted = false;

  async function trouble() {
    const headers = token ? { Authorization: `token ${token}` } : {};
    const asked = fetch(address, { headers, cache: "no-store", signal: AbortSignal.timeout(LONGEST_ASK_MS) });
    const status = (await asked.catch(() => null))?.status;
    if (status === 403) return TROUBLES.withdrawn;
    if (status === 404 || (status === 200 && (hasRestarted || kernel.connectionStatus === "disconnected"))) return TROUBLES.ended;
    return status === 200 ? "" : TROUBLES.lost;
  }
  const ask = async () => signal.aborted || report(await trouble());

  kernel.connectionStatusChanged.connect(ask);
  kernel.statusChanged.connect((_, status) => (hasRestarted ||= status.endsWith("restarting")));
  (async () => {
    while (!signal.aborted) {
      await new Promise((resume) => setTimeout(resume, ASK_EVERY_MS));
      if (!document.hidden) await ask();
    }
  })();
}
