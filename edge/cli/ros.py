"""The entry point of `edge-ros`."""

import queue

import click

from hearwhere.edge.cli.shell import SETTINGS, run_command
from hearwhere.edge.daemon.stopping import call_on_signals


@click.command(context_settings={**SETTINGS, "ignore_unknown_options": True})
@click.option("--launch-file", is_flag=True, help="Print the path of the launch file, and exit.")
@click.argument("ros_arguments", metavar="[--ros-args ...]", nargs=-1, type=click.UNPROCESSED)
def edge_ros(launch_file: bool, ros_arguments: tuple[str, ...]) -> None:
    """Publish a running daemon's sources on ROS 2 topics, and pass it the robot's odometry.

    The node's parameters are socket, rig, rig_frame, fixed_frame and audio_socket, as in:
    edge-ros --ros-args -p rig:=rig.toml
    """
    if launch_file:
        from importlib.resources import files

        click.echo(files("hearwhere.edge.ros") / "hearwhere.launch.xml")
        return
    if ros_arguments[:1] not in ((), ("--ros-args",)):
        raise click.UsageError("Give parameters as in: --ros-args -p rig:=rig.toml")
    ending: queue.SimpleQueue[object] = queue.SimpleQueue()
    call_on_signals(lambda: ending.put(None))

    from hearwhere.edge.ros.node import run_node

    run_node(ending)


def main() -> None:
    """Run the command line."""
    run_command(edge_ros)
