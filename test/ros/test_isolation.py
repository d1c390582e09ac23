"""Containers and Humble, by their conditions. Each test has a network namespace of its own, with only loopback."""

import os
import re
import subprocess
import sys

import pytest

from fusion_perception.ros.environment import replay_environment
from support import ROOT

pytestmark = pytest.mark.slow
HUNG_S = 120
# With its own process ids, everything that the script started ends with it.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
# What rmw_fastrtps adds to the profile's transports on Humble, under ROS_LOCALHOST_ONLY.
HUMBLE_TRANSPORTS = """
<transport_descriptor>
  <transport_id>loopback</transport_id><type>UDPv4</type>
  <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
</transport_descriptor>
<transport_descriptor><transport_id>shm</transport_id><type>SHM</type></transport_descriptor>
</transport_descriptors>"""
HUMBLE_IN_USE = "<transport_id>loopback</transport_id><transport_id>shm</transport_id></userTransports>"


@pytest.fixture
def isolated():
    def run(script, **variables):
        # The middleware's default range, as on a vehicle. There is no other host to find.
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "PYTHON": sys.executable} | variables
        environment.pop("ROS_LOCALHOST_ONLY", None)
        prepare = "ip link set lo up && mount -t tmpfs shm /dev/shm"
        command = [*ISOLATED, "sh", "-c", f"{prepare} && {{ {script}; }}"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=HUNG_S, cwd=ROOT)

    if run("true").returncode:
        pytest.skip("this user may not make namespaces, or `ip` is missing")
    return run


def image_variables(name):
    return dict(re.findall(r"(?m)^ENV (FASTDDS_\w+)=(\S+)", (ROOT / "docker" / name).read_text()))


def test_a_container_with_its_own_shared_memory_receives_a_hosts_driver(isolated):
    variables = image_variables("Dockerfile")
    assert variables == image_variables("Dockerfile.jetson")
    exported = " ".join(f"{name}={value}" for name, value in variables.items())
    ingest = f'mount -t tmpfs shm /dev/shm && {exported} "$PYTHON" -m fusion_perception.ros.ingest_node'
    done = isolated(f"unshare --mount --ipc sh -c '{ingest}' & \"$PYTHON\" test/ros/host_driver.py")
    assert done.returncode == 0, done.stderr


def test_a_replay_on_humble_opens_no_socket_beyond_loopback(isolated, tmp_path, monkeypatch):
    def bound_addresses(path):
        with open(path) as file:
            profile = file.read().replace("</transport_descriptors>", HUMBLE_TRANSPORTS)
        (tmp_path / "profile.xml").write_text(profile.replace("</userTransports>", HUMBLE_IN_USE))
        code = "import rclpy; rclpy.init(); node = rclpy.create_node('n'); print(open('/proc/net/udp').read())"
        done = isolated(f'"$PYTHON" -c "{code}"', FASTRTPS_DEFAULT_PROFILES_FILE=str(tmp_path / "profile.xml"))
        return set(re.findall(r"(?m)^ *\d+: (\w{8}):", done.stdout))

    any_address = "00000000"
    loopback = "0100007F"
    for_drivers = str(ROOT / "params/fastdds_large_messages.xml")
    monkeypatch.setenv("ROS_DISTRO", "humble")
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", for_drivers)
    environment = replay_environment()
    monkeypatch.undo()
    addresses = bound_addresses(environment["FASTRTPS_DEFAULT_PROFILES_FILE"])
    assert environment["ROS_LOCALHOST_ONLY"] == "1" and loopback in addresses and any_address not in addresses
    assert any_address in bound_addresses(for_drivers)
