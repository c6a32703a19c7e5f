"""Grade take-home submissions against sealed cases, one notebook a candidate."""

import lazy_loader

from reviewkit import extensions

# The public names are listed in __init__.pyi. Each loads on first use, so that a command does not wait
# for pandas, and a reviewer's laptop does not need Linux.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

extensions.register(
    agent_log_files="reviewkit.extras.logs.recognising",
    agent_log_leads="reviewkit.extras.logs.reading:log_leads",
    agent_log_report="reviewkit.extras.logs.report",
    agent_log_text="reviewkit.extras.logs.excerpts:searched_text",
    cluster="reviewkit.extras.cluster:run_on_cluster",
    model_endpoint="reviewkit.extras.models.scripted:ModelEndpoint",
    models="reviewkit.extras.models.cohorts",
    weights="reviewkit.extras.models.weights",
    reference_for_suites="reviewkit.prepare.submission:reference_for_suites",
    similarity="reviewkit.extras.similarity.cohorts",
)
