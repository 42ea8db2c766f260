"""The ROS 2 node. It is the only module that imports rclpy, and it only connects things."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hearwhere.edge.client import SERVICE_SOCKET
from hearwhere.edge.errors import HearwhereError, InputError
from hearwhere.edge.ros.audio import AUDIO_LATCHED, AUDIO_TYPES, AudioBridge
from hearwhere.edge.ros.bridge import Bridge
from hearwhere.edge.ros.geometry import Fields
from hearwhere.edge.ros.topics import FIXED_FRAME, LATCHED, RIG_FRAME, TF, TYPES, Translator

try:
    import rclpy
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
    from rclpy.signals import SignalHandlerOptions
    from rosidl_runtime_py.set_message import set_message_fields
    from rosidl_runtime_py.utilities import get_message
except ImportError as error:
    raise HearwhereError(
        f"Cannot import ROS 2: {str(error).splitlines()[0]}. Source its setup.bash, and install "
        "hearwhere for the Python version that it uses."
    ) from error

PARAMETERS = {
    "socket": SERVICE_SOCKET,
    "rig": "",
    "rig_frame": RIG_FRAME,
    "fixed_frame": FIXED_FRAME,
    "audio_socket": "",
}


def run_node(ending: queue.SimpleQueue[object]) -> None:
    """Publish until something is put in `ending`. Arguments come from the command line."""
    try:
        # rclpy's own handlers would shut its context down under a thread that is still using it.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # the only public base of what it raises
        cause = str(error).partition(", at /")[0]  # the rest is places in ROS's source
        raise InputError(
            f"ROS refuses to start: {cause}. Check what follows --ros-args."
        ) from error
    try:
        node = rclpy.create_node("hearwhere")
        _spin(node, _connect(node), ending)
        node.destroy_node()
    finally:
        rclpy.shutdown()


def _connect(node: Any) -> list[Bridge | AudioBridge]:
    """Read the parameters, and make the publishers and the subscription."""
    any_type = get_message("rcl_interfaces/msg/ParameterDescriptor")(dynamic_typing=True)
    address, rig_file, rig_frame, fixed_frame, audio_address = (
        str(node.declare_parameter(name, default, any_type).value)  # a port comes as a number
        for name, default in PARAMETERS.items()
    )
    rig = None
    if rig_file:
        from hearwhere.edge.rig.load import load_rig

        rig = load_rig(rig_file)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    publishers = {
        topic: node.create_publisher(
            _message_type(name), topic, latched if topic in LATCHED + AUDIO_LATCHED else 10
        )
        for topic, name in (TYPES | AUDIO_TYPES if audio_address else TYPES).items()
        if topic != TF
    }

    def publish(topic: str, fields: Fields) -> None:
        message = publishers[topic].msg_type()
        set_message_fields(message, fields)
        publishers[topic].publish(message)

    translator = Translator(rig, rig_frame, fixed_frame)
    bridge = Bridge(address, translator, publish, node.get_logger().warning)
    odometry = get_message("nav_msgs/msg/Odometry")
    node.create_subscription(odometry, "odom", bridge.take_odometry, qos_profile_sensor_data)
    if not audio_address:
        return [bridge]
    return [bridge, AudioBridge(audio_address, rig_frame, publish, node.get_logger().warning)]


def _message_type(name: str) -> Any:
    try:
        return get_message(name)
    except (ImportError, AttributeError) as error:
        package = name.partition("/")[0].replace("_", "-")
        raise InputError(f"ROS lacks {name}. Install ros-$ROS_DISTRO-{package}.") from error


def _spin(
    node: Any, bridges: list[Bridge | AudioBridge], ending: queue.SimpleQueue[object]
) -> None:
    """Run ROS and the bridges side by side. A fault in any ends all, and is raised here."""
    ended, wake_up = threading.Event(), node.create_guard_condition(lambda: None)

    def take_messages() -> None:
        while not ended.is_set():
            rclpy.spin_once(node)

    with ThreadPoolExecutor(1 + len(bridges)) as threads:
        jobs = [threads.submit(take_messages), *(threads.submit(own.run) for own in bridges)]
        for job in jobs:
            job.add_done_callback(ending.put)
        ending.get()
        ended.set()
        wake_up.trigger()
        for bridge in bridges:
            bridge.close()
    for job in jobs:
        job.result()
