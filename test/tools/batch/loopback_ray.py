"""Runs a command beside a Ray cluster of two workers at 127.0.0.1:6379. Start it by `ISOLATED`."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from fcntl import ioctl
from pathlib import Path

# Only `lo` exists in there, and all its processes end with the first.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ADDRESS = "127.0.0.1:6379"
SET_FLAGS = 0x8914
UP = 1


def quiet_environment(home):
    """Even with its statistics off, a head asks the clouds' metadata services where it is, and reports the opt-out."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return os.environ | {
        "HOME": str(home),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: 127.0.0.1, with no search for another address
    }


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as handle:
        ioctl(handle, SET_FLAGS, b"lo".ljust(16, b"\0") + UP.to_bytes(24, sys.byteorder))


START = [
    *(sys.executable, "-m", "ray.scripts.scripts", "start", "--node-ip-address=127.0.0.1", "--num-gpus=0"),
    *('--resources={"TPU": 0}', "--object-store-memory=80000000"),
]
HEAD = ["--head", "--port=6379", "--include-dashboard=false", "--no-monitor", "--include-log-monitor=false"]

if __name__ == "__main__":
    bring_up_loopback()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = quiet_environment(Path(folder))
        subprocess.run([*START, *HEAD, "--num-cpus=2"], env=environment, check=True, stdout=subprocess.DEVNULL)
        sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)
