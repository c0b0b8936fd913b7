#!/bin/bash
# Installs a worker's Python and libraries: `install.sh cpu` or `install.sh gpu`. The image's python3 only fetches uv.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
pins=$here/requirements-$1.txt
home=${WATTRUN_HOME:-/opt/wattrun}
uv=$home/uv/bin/uv
export UV_PYTHON_INSTALL_DIR=$home/python UV_CACHE_DIR=$home/cache

# pip and uv repeat a request that fails. This outlasts a longer outage, and the cache keeps what has arrived.
retried() {
  local pause=${WATTRUN_RETRY_SECONDS:-10}
  "$@" || { sleep "$pause" && "$@"; } || { sleep $((3 * pause)) && "$@"; }
}

retried python3 -m pip install --quiet --disable-pip-version-check --no-cache-dir --retries 2 --timeout 10 \
  --upgrade --target "$home/uv" --require-hashes --requirement "$here/uv.txt"
retried "$uv" venv --clear --no-project --python "$(sed -n 's/^# Python //p' "$pins")" "$home/venv"
retried "$uv" pip install --python "$home/venv" --no-build --no-deps --requirement "$pins"
rm -rf "$UV_CACHE_DIR"

# onnxruntime loads scikit-learn's text pipelines only where this locale exists. It uses it to change letter case,
# which C.utf8 does alike.
locales=${LOCPATH:-/usr/lib/locale}
[[ -e $locales/en_US.utf8 ]] || ln -sfT /usr/lib/locale/C.utf8 "$locales/en_US.utf8"

cp "$pins" "$home/venv/requirements.txt"
