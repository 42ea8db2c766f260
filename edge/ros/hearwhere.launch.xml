<launch>
  <arg name="socket" default="/run/hearwhere/hearwhere.sock" description="The daemon's socket: a path, or a port on this machine"/>
  <arg name="rig" default="" description="The rig file, for the arrays' frames"/>
  <arg name="rig_frame" default="base_link" description="The frame that the rig file is written in"/>
  <arg name="fixed_frame" default="odom" description="The frame of the poses, until odometry names one"/>
  <arg name="audio_socket" default="" description="The daemon's --audio-socket, to publish separated audio"/>
  <arg name="odom" default="odom" description="The topic of the robot's nav_msgs/Odometry"/>
  <arg name="program" default="edge-ros" description="The path of edge-ros, if it is not on PATH"/>

  <node exec="$(var program)" name="hearwhere" output="screen">
    <param name="socket" value="$(var socket)" type="str"/>
    <param name="rig" value="$(var rig)" type="str"/>
    <param name="rig_frame" value="$(var rig_frame)" type="str"/>
    <param name="fixed_frame" value="$(var fixed_frame)" type="str"/>
    <param name="audio_socket" value="$(var audio_socket)" type="str"/>
    <remap from="odom" to="$(var odom)"/>
  </node>
</launch>
