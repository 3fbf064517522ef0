"""Running loop bodies on Dask workers, while this process, the coordinator, keeps the ledger.

From the top: `coordinator` submits passes and answers their calls, `worker` runs one, and `relay` carries
the calls between them. `supplies` decides what workers get.
"""

from orchestrate.errors import OrchestrateError


class ClusterError(OrchestrateError):
    """The cluster cannot do the work. No handler or failure policy of a flow catches this."""

    code = "cluster"
