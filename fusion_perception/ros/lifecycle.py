"""A managed node that knows its state, and survives a request for a transition that its state does not have."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn


class ManagedNode(LifecycleNode):
    """Everything is loaded by the constructor, so a transition only says whether frames pass."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.state = "unconfigured"
        # rclpy raises out of the executor there, which would end the process and leave the caller waiting.
        service = next(service for service in self.services if service.srv_type is ChangeState)
        service.callback = partial(self._change_state, service.callback)

    @property
    def active(self) -> bool:
        return self.state == "active"

    def on_configure(self, _: Any) -> TransitionCallbackReturn:
        return self._enter("inactive")

    def on_activate(self, _: Any) -> TransitionCallbackReturn:
        return self._enter("active")

    def on_deactivate(self, _: Any) -> TransitionCallbackReturn:
        return self._enter("inactive")

    def on_cleanup(self, _: Any) -> TransitionCallbackReturn:
        return self._enter("unconfigured")

    def on_shutdown(self, _: Any) -> TransitionCallbackReturn:
        return self._enter("finalized")

    def _enter(self, state: str) -> TransitionCallbackReturn:
        self.state = state
        return TransitionCallbackReturn.SUCCESS

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        try:
            return change(request, response)
        except RuntimeError:
            asked = request.transition.label or request.transition.id
            self.get_logger().warning(f"Transition {asked} is refused, since this node is {self.state}.")
            response.success = False
            return response
