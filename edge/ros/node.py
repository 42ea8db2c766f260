"""The ROS 2 node. It is the only module that imports rclpy, and it only connects things."""

import threading
from contextlib import suppress

from hearwhere.edge.client import SERVICE_SOCKET
from hearwhere.edge.errors import HearwhereError
from hearwhere.edge.ros.bridge import Bridge
from hearwhere.edge.ros.geometry import Fields
from hearwhere.edge.ros.topics import FIXED_FRAME, LATCHED, RIG_FRAME, TF, TYPES, Translator

try:
    import rclpy
    from rclpy.executors import ExternalShutdownException
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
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
}


def run_node() -> None:
    """Publish until ROS shuts down. It reads its arguments from the command line."""
    rclpy.init()
    node = rclpy.create_node("hearwhere")
    any_type = get_message("rcl_interfaces/msg/ParameterDescriptor")(dynamic_typing=True)
    address, rig_file, rig_frame, fixed_frame = (
        str(node.declare_parameter(name, default, any_type).value)  # a port comes as a number
        for name, default in PARAMETERS.items()
    )
    rig = None
    if rig_file:
        from hearwhere.edge.rig.load import load_rig

        rig = load_rig(rig_file)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    publishers = {
        topic: node.create_publisher(get_message(name), topic, latched if topic in LATCHED else 10)
        for topic, name in TYPES.items()
        if topic != TF
    }

    def publish(topic: str, fields: Fields) -> None:
        if rclpy.ok():
            message = publishers[topic].msg_type()
            set_message_fields(message, fields)
            publishers[topic].publish(message)

    translator = Translator(rig, rig_frame, fixed_frame)
    bridge = Bridge(address, translator, publish, node.get_logger().warning)
    odometry = get_message("nav_msgs/msg/Odometry")
    node.create_subscription(odometry, "odom", bridge.take_odometry, qos_profile_sensor_data)

    def spin() -> None:
        try:
            with suppress(ExternalShutdownException):
                rclpy.spin(node)
        finally:
            bridge.close()

    spinner = threading.Thread(target=spin, daemon=True)
    spinner.start()
    try:
        with suppress(KeyboardInterrupt):
            bridge.run()
    finally:
        rclpy.try_shutdown()
        spinner.join(1)
