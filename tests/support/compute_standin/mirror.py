"""A loopback mirror of what a VM installs: uv, Python and the wheels."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections import defaultdict
from functools import partial
from http.server import SimpleHTTPRequestHandler

from packaging.utils import parse_wheel_filename

from tests.support.loopback import LoopbackServer

IMAGE_PYTHON = "/usr/bin/python3"


def _portable(member):
    """uv refuses a link that leaves the archive."""
    return None if "site-packages/" in member.name or member.linkname.startswith("/") else member


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        answers = self.server.answers[self.path.split("/")[1]]
        if len(answers) < 2:
            # A status that pip does not retry by itself.
            self.send_error(504)
        else:
            super().do_GET()

    def log_request(self, code, *_):
        self.server.answers[self.path.split("/")[1]].append(code)

    def log_message(self, *_):
        pass


class Mirror(LoopbackServer):
    """Each of its parts fails its first two requests. `answers` holds each part's statuses."""

    def __init__(self, folder):
        super().__init__(partial(_Handler, directory=folder))
        self.folder, self.answers = folder, defaultdict(list)

    @property
    def guest_env(self):
        return {
            "VM_PYTHON3": IMAGE_PYTHON,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{self.url}/uv",
            "UV_NO_CONFIG": "1",
            "UV_DEFAULT_INDEX": f"{self.url}/wheels",
            "UV_PYTHON_DOWNLOADS_JSON_URL": str(self.folder / "pythons.json"),
            "VIRTUAL_ENV": "",
        }

    def add_wheel(self, part, wheel):
        folder = self.folder / part / parse_wheel_filename(wheel.name)[0]
        folder.mkdir(parents=True)
        shutil.move(wheel, folder)

    def download(self, part, pins):
        arrived = self.folder / "arrived"
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([*pip, "--dest", arrived, "--requirement", pins], check=True)
        for wheel in list(arrived.iterdir()):
            self.add_wheel(part, wheel)

    def add_this_python(self):
        """Offer it in place of the build that uv would fetch."""
        archive = self.folder / "python/python.tar.gz"
        archive.parent.mkdir()
        with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
            tar.add(os.path.realpath(sys.base_prefix), "python", filter=_portable)
        major, minor, patch = sys.version_info[:3]
        build = {"name": "cpython", "os": "linux", "libc": "gnu", "arch": {"family": "x86_64", "variant": None}}
        build |= {"major": major, "minor": minor, "patch": patch, "prerelease": "", "variant": None}
        build |= {
            "url": f"{self.url}/python/{archive.name}",
            "sha256": hashlib.sha256(archive.read_bytes()).hexdigest(),
        }
        (self.folder / "pythons.json").write_text(
            json.dumps({f"cpython-{major}.{minor}.{patch}-linux-x86_64-gnu": build})
        )
