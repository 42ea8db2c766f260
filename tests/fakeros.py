"""A stand-in for the few names of rclpy that the node uses. It is no proof that ROS runs it."""

import queue
import threading
from types import SimpleNamespace as Namespace


class FakeRos:
    """`published` gets (topic, message), and `modules` go into `sys.modules`."""

    def __init__(self, **parameters):
        self.published, self.warnings = queue.SimpleQueue(), []
        self.latched, self.subscriptions = set(), {}
        self.down, self._woken = threading.Event(), threading.Semaphore(0)
        node = Namespace(
            declare_parameter=lambda name, value, _: Namespace(value=parameters.get(name, value)),
            create_publisher=self._publisher,
            create_subscription=lambda _, topic, call, qos: self.subscriptions.update(
                {topic: call}
            ),
            create_guard_condition=lambda call: Namespace(trigger=self._woken.release),
            destroy_node=lambda: None,
            get_logger=lambda: Namespace(warning=self.warnings.append),
        )
        self.modules = {
            "rclpy": Namespace(
                init=self._init,
                create_node=lambda name: node,
                spin_once=self._spin_once,
                shutdown=self.down.set,
            ),
            "rclpy.signals": Namespace(SignalHandlerOptions=Namespace(NO="none")),
            "rclpy.qos": Namespace(
                QoSProfile=Namespace,
                DurabilityPolicy=Namespace(TRANSIENT_LOCAL="latched"),
                qos_profile_sensor_data=None,
            ),
            "rosidl_runtime_py.set_message": Namespace(set_message_fields=dict.update),
            "rosidl_runtime_py.utilities": Namespace(get_message=lambda name: dict),
        }

    def until(self, topic, condition=lambda message: True):
        """The next such message."""
        for _ in range(20_000):
            where, message = self.published.get(timeout=120)
            if where == topic and condition(message):
                return message
        raise AssertionError(topic)

    def _publisher(self, kind, topic, qos):
        if getattr(qos, "durability", None) == "latched":
            self.latched.add(topic)
        return Namespace(
            msg_type=kind, publish=lambda message: self.published.put((topic, message))
        )

    def _init(self, signal_handler_options):
        assert signal_handler_options == "none"  # or rclpy would shut down under the node

    def _spin_once(self, node):
        self._woken.acquire()
        assert not self.down.is_set()
