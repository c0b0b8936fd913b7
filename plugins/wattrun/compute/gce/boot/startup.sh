#!/bin/bash
# Boots a wattrun VM. Every setting comes from instance metadata.
set -euo pipefail

home=${WATTRUN_HOME:-/opt/wattrun}
linger=${WATTRUN_LINGER_SECONDS:-60}
step="reading the VM's metadata"
output=/dev/null

# The serial console is the one channel that needs no network, and it can be read only while the VM runs.
finish() {
  local status=$?
  set +e
  # A preemption is not a failed boot.
  if ((status != 0)) && [[ $(systemctl is-system-running) != stopping ]]; then
    echo "WATTRUN FAILED: $step (exit $status): $(grep . "$output" | tail -n 4 | tr -s '\r\n' '  ' | tail -c 900)" |
      tee -p --append "${WATTRUN_SERIAL:-/dev/ttyS0}"
    sleep "$linger"
  fi
  poweroff
}
trap finish EXIT

# An automatic upgrade can replace the NVIDIA libraries under the loaded driver. Not every image has these timers.
systemctl mask --now --no-block apt-daily.timer apt-daily-upgrade.timer || true

fetch() { curl --silent --show-error --connect-timeout 5 --max-time 120 --retry 4 --retry-connrefused "$@"; }
metadata() {
  fetch --fail --noproxy '*' --header "Metadata-Flavor: Google" \
    "http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance/$1"
}
setting() { metadata "attributes/wattrun-$1"; }

# Runs a step, showing its output and keeping it for `finish`. The pipe outlives a shutdown, so the worker can flush.
doing() {
  step=$1
  shift
  echo "wattrun: $step"
  "$@" 2>&1 | (trap '' TERM && exec tee -p "$output")
}

download() {
  local url token
  url=$(setting code-url)
  if [[ $url == https://* ]]; then
    token=$(metadata service-accounts/default/token | python3 -c 'import json; print(json.loads(input())["access_token"])')
  fi
  if ! fetch --fail-with-body --header @- --output code.zip "$url" <<<"${token:+Authorization: Bearer $token}"; then
    [[ ! -s code.zip ]] || head -c 600 code.zip | tr -d '\n'
    return 1
  fi
}

unpack() {
  sha256sum --check --quiet <<<"$(setting code-hash)  code.zip"
  rm -rf code
  python3 -m zipfile --extract code.zip code
}

deadline=$(setting deadline)
now=$(date +%s)
((now < deadline)) || exit 0
step="arming the power-off"
shutdown --poweroff "+$(((deadline - now + 59) / 60))"

step="preparing to start"
runtime=$(setting runtime)

if [[ $runtime == custom ]]; then
  # On some images, this script's own folder is the only one that is both writable and executable.
  output=$0.log
  setting script >"$0.user"
  chmod +x "$0.user"
  step="running the startup script"
  # A pipe would stay open for as long as any server that the script leaves behind.
  "$0.user" > >(tee "$output") 2>&1 || { status=$? && sleep 1 && exit "$status"; }
  trap - EXIT
  exit 0
fi

booted=$((now - $(cut -d . -f 1 "${WATTRUN_UPTIME:-/proc/uptime}")))
mkdir -p "$home"
cd "$home"
output=$home/step.log

doing "fetching the code from the store" download
doing "verifying the code" unpack
boot=code/wattrun/compute/gce/boot
# The archive brings pip, which the image lacks.
cmp --silent "$boot/requirements-$runtime.txt" venv/requirements.txt ||
  doing "installing the worker's requirements" env PYTHONPATH="$home/code" bash "$boot/install.sh" "$runtime"

run_uri=$(setting run-uri)
group=$(setting group)
vm=$(metadata name)
# Only a unit of its own gets SIGTERM at a preemption, and before the network goes down. systemd reads $$ as $.
doing "running the worker" systemd-run --unit wattrun-worker --quiet --collect --wait --pipe --same-dir \
  --property After=network-online.target --setenv PYTHONPATH="$home/code" --setenv PYTHONUNBUFFERED=1 \
  "$home/venv/bin/python" -m wattrun.worker "${run_uri//\$/\$\$}" \
  --group "$group" --vm "$vm" --deadline "$deadline" --booted "$booted"
