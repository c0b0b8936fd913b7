"""A "VM": its real startup script as a process group, with the machine-level commands substituted."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import psutil

BOOT = files("wattrun.compute.gce") / "boot"

# The worker runs on this Python, less the libraries that its pins leave out.
_NOT_ON_VMS = ["airflow", "deltalake", "jinja2", "rich", "scipy", "sklearn", "typer"]
_WORKERS_PYTHON = f'PYTHONPATH="$PYTHONPATH:$VM_ROOT/site" exec {shlex.quote(sys.executable)} "$@"'
_MACHINE = {
    "poweroff": 'touch "$VM_ROOT/off"',
    "shutdown": 'echo "shutdown $*" >> "$VM_ROOT/commands"',
    "systemctl": """case $1 in
  is-system-running) [[ -e $VM_ROOT/stopping ]] && echo stopping || echo running ;;
  *) echo "systemctl $*" >> "$VM_ROOT/commands" ;;
esac""",
    # As systemd does, it expands variables in the arguments. Only what it starts hears of a shutdown.
    "systemd-run": r"""until [[ $1 == /* ]]; do [[ $1 != --setenv ]] || export "$2"; shift; done
words=()
for word; do words+=("$(sed -E 's/\$(\$)|\$\{\w+\}/\1/g' <<<"$word")"); done
echo $$ > "$VM_ROOT/unit"
exec "${words[@]}"
""",
}
_INSTALLERS = {
    "python3": f"""[[ "$1 $2" == "-m pip" ]] || exec {shlex.quote(sys.executable)} -S "$@"
[[ -z $VM_OFFLINE ]] || {{ echo "Could not connect: Network is unreachable" >&2; exit 100; }}
install -D "$VM_ROOT/bin/fake-uv" "$WATTRUN_HOME/uv/bin/uv"
""",
    "fake-uv": """echo "uv $*" >> "$VM_ROOT/commands"
[[ $1 != venv ]] || install -D "$VM_ROOT/bin/fake-python" "$WATTRUN_HOME/venv/bin/python"
""",
    "fake-python": _WORKERS_PYTHON,
}


class Guest:
    """With VM_PYTHON3 in `env`, that is the image's python3, and nothing of the install is substituted."""

    def __init__(self, metadata, metadata_host, env, prebuilt):
        self.root = Path(tempfile.mkdtemp(prefix="wattrun-vm-"))
        real = {"python3": 'exec "$VM_PYTHON3" -S "$@"'} if "VM_PYTHON3" in env else {}
        for name, script in (_MACHINE | _INSTALLERS | real).items():
            self._executable(f"bin/{name}", script)
        if prebuilt:
            self._executable("home/venv/bin/python", _WORKERS_PYTHON)
            shutil.copy(
                BOOT / f"requirements-{metadata['wattrun-runtime']}.txt", self.root / "home/venv/requirements.txt"
            )
        for name in ("site", "locale"):
            (self.root / name).mkdir()
        texts = {
            "uptime": "0.50 0.50\n",
            "commands": "",
            "ttyS0": "",
            "startup": metadata["startup-script"],
            "site/sitecustomize.py": f"import sys; sys.modules.update(dict.fromkeys({_NOT_ON_VMS}))",
        }
        for name, text in texts.items():
            (self.root / name).write_text(text)
        storage = metadata.get("wattrun-code-url", "http://127.0.0.1:1/download/").partition("/download/")[0]
        assert re.match(r"https?://127\.0\.0\.1:", storage), "a VM that boots from the store needs the `gcs` fixture"
        machine = {
            "PATH": f"{self.root}/bin:/usr/bin:/bin",
            "GCE_METADATA_HOST": metadata_host,
            "LOCPATH": str(self.root / "locale"),
            "STORAGE_EMULATOR_HOST": storage,
            "TMPDIR": str(self.root),
            "VM_ROOT": str(self.root),
            "WATTRUN_HOME": str(self.root / "home"),
            "WATTRUN_RETRY_SECONDS": "0",
            "WATTRUN_SERIAL": str(self.root / "ttyS0"),
            "WATTRUN_UPTIME": str(self.root / "uptime"),
        }
        self._relayed = "VM_NO_SYSLOG" not in env
        with (self.root / "syslog").open("wb") as syslog:
            self._process = subprocess.Popen(
                ["/bin/bash", self.root / "startup"],
                env=os.environ | env | machine,
                stdin=subprocess.DEVNULL,
                stdout=syslog,
                stderr=syslog,
                start_new_session=True,
            )

    @property
    def serial(self):
        """What the script printed, unless VM_NO_SYSLOG breaks that route, and what it wrote to the port itself."""
        lines = (self.root / "syslog").read_text(errors="replace").splitlines(keepends=True) if self._relayed else []
        relayed = "".join(f"google_metadata_script_runner[812]: startup-script: {line}" for line in lines)
        return relayed + (self.root / "ttyS0").read_text(errors="replace")

    @property
    def commands(self):
        """The substituted commands that have run, in order."""
        return (self.root / "commands").read_text().splitlines()

    @property
    def busy(self):
        return self._process.poll() is None

    def is_off(self, uptime):
        armed = re.search(r"shutdown .*\+(\d+)", "\n".join(self.commands))
        return (self.root / "off").exists() or bool(armed and uptime >= 60 * int(armed[1]))

    def worker_pid(self):
        with suppress(OSError, ValueError, psutil.Error):
            unit = psutil.Process(int((self.root / "unit").read_text()))
            if unit.cmdline()[1:3] == ["-m", "wattrun.worker"] and "python" in unit.name():
                return unit.pid
        return None

    def signal(self):
        """Begin a shutdown. The startup script's own service passes no signal on, so only the worker gets one."""
        (self.root / "stopping").touch()
        with suppress(ProcessLookupError):
            if pid := self.worker_pid():
                os.kill(pid, signal.SIGTERM)
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    def destroy(self):
        """Cut the power, and return the console's last state and the commands that ran."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        record = self.serial, self.commands
        shutil.rmtree(self.root, ignore_errors=True)
        return record

    def _executable(self, name, script):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/bash\n{script}\n")
        path.chmod(0o755)
