"""The actor that knows which plugins a Ray cluster serves, and sends them to every node."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ophost._errors import NotFound, Unavailable
from ophost._ray_keeper import Keeper, Snapshot

ACTOR_LOST = (RayActorError, ActorUnschedulableError)
_MAX_TRIES = 3


def start_on(node_id: str, actor_class: type, *arguments: object, **options: object) -> Any:
    """It takes none of the node's CPUs from tasks."""
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
    actor = ray.remote(num_cpus=0, scheduling_strategy=strategy, **options)(actor_class)
    return actor.remote(*arguments)


def _live_nodes() -> list[str]:
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]


class Catalogue:
    """It owns the keepers, so they end with it, and their daemons with them."""

    def __init__(self, cluster_id: str, flags: Sequence[str]) -> None:
        self._keeper_arguments = cluster_id, flags
        self._snapshots: dict[str, Snapshot] = {}
        self._keepers: dict[str, Any] = {}
        self._editing = asyncio.Lock()
        self._is_closed = False

    async def load(self, sent: Mapping[str, Snapshot]) -> list[dict[str, Any]]:
        stored = {name: one._replace(pack=ray.put(one.pack)) for name, one in sent.items()}
        async with self._editing:
            plugins = await self._change({**self._snapshots, **stored})
        return [plugin for plugin in plugins if plugin["name"] in sent]

    async def unload(self, plugin: str) -> None:
        async with self._editing:
            if plugin not in self._snapshots:
                raise NotFound(f'no plugin "{plugin}" has been loaded')
            await self._change({k: v for k, v in self._snapshots.items() if k != plugin})

    async def settle(self, node_id: str) -> bool:
        """Brings one node up to date: a new one, or one whose daemon or keeper has ended.

        False if the node has died.
        """

        async def send(keeper: Any) -> bool:
            # A keeper takes requests in the order of sending, so a later edit has the last word.
            # The wait is outside the lock, so that nodes that join together build side by side.
            async with self._editing:
                reply = keeper.settle.remote(self._snapshots)
            await reply
            return True

        return bool(await self._ask(node_id, send))

    async def close(self) -> None:
        async with self._editing:
            self._is_closed = True
            stops = [keeper.stop.remote() for keeper in self._keepers.values()]
            await asyncio.gather(*stops, return_exceptions=True)

    async def _change(self, snapshots: dict[str, Snapshot]) -> list[dict[str, Any]]:
        """Every node takes it, or every node goes back."""
        outcomes = await self._ask_all("offer", snapshots)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                await self._ask_all("settle", self._snapshots)
                raise outcome
        self._snapshots = snapshots
        return next((outcome for outcome in outcomes if outcome), [])

    async def _ask_all(self, method: str, snapshots: dict[str, Snapshot]) -> list[Any]:
        nodes = _live_nodes()
        self._keepers = {node: self._keepers[node] for node in nodes if node in self._keepers}

        async def send(keeper: Any) -> Any:
            return await getattr(keeper, method).remote(snapshots)

        asks = (self._ask(node, send) for node in nodes)
        return await asyncio.gather(*asks, return_exceptions=True)

    async def _ask(self, node_id: str, send: Callable[[Any], Awaitable[Any]]) -> Any:
        """Replaces a keeper that is lost. Gives None for a node that has died."""
        for _ in range(_MAX_TRIES):
            if self._is_closed:
                raise Unavailable("the cluster is closed")
            if node_id not in self._keepers:
                # Ray restarts it unasked, for the calls that are already waiting for its daemon.
                self._keepers[node_id] = start_on(
                    node_id, Keeper, *self._keeper_arguments, max_restarts=-1
                )
            keeper = self._keepers[node_id]
            try:
                return await send(keeper)
            except ACTOR_LOST as error:
                cause = error
            except RayTaskError as error:
                raise error.cause from None
            # One that is only out of reach must not go on vouching for an older version.
            ray.kill(keeper)
            if self._keepers.get(node_id) is keeper:
                del self._keepers[node_id]
            if node_id not in _live_nodes():
                return None
        raise Unavailable(f"cannot keep a daemon on node {node_id[:12]}: {cause}")
