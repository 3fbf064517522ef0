"""Running loop bodies on Dask workers, while this process, the coordinator, keeps the ledger.

connecting   finds or starts a cluster, and checks its versions
coordinator  the executor: submits passes and answers their calls
switchboard  carries those calls, on the scheduler
worker       runs a pass
cargo        the part of a flow that workers get
holdings     what the coordinator keeps back until a worker asks
shipping     pickling, with what must stay behind replaced by references
sign_in      one try of a password for all workers
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from orchestrate.errors import OrchestrateError

if TYPE_CHECKING:
    from distributed import Client

    from orchestrate.engine.clients import StandIn
    from orchestrate.engine.control import Executor
    from orchestrate.engine.flow import Flow


class ClusterError(OrchestrateError):
    """The cluster cannot do the work. No handler or failure policy of a flow catches this."""

    code = "cluster"


@contextmanager
def executor_on(
    cluster: str | Client, flow: Flow, stand_in: StandIn | None, plan: bool
) -> Iterator[Executor]:
    """Every worker has been checked, and holds the flow, by the time this is entered."""
    if not all(map(find_spec, ("distributed", "cryptography"))):
        raise ClusterError("A cluster needs the cluster extra: pip install 'orchestrate-bulk[cluster]'.")
    from orchestrate.cluster.cargo import Cargo
    from orchestrate.cluster.connecting import connected
    from orchestrate.cluster.coordinator import ClusterExecutor

    cargo = Cargo(flow, stand_in, plan)
    with connected(cluster) as client, ClusterExecutor(client, cargo) as executor:
        yield executor
