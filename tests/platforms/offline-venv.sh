#!/bin/sh
# Makes an environment that sees the packages of PYTHON, such as its torch, and adds accel-doctor
# and what its GPU tests need from WHEELS. It uses no network, and changes nothing outside VENV.
set -eu
python=$1 wheels=$2 venv=$3

"$python" -m venv --clear --without-pip "$venv"
"$venv/bin/python" "$(ls "$wheels"/pip-*.whl | tail -n 1)/pip" install --quiet --isolated \
  --disable-pip-version-check --no-index --find-links "$wheels" --editable . \
  --requirement "$wheels/requirements.txt"

# Only now, because an old setuptools among these packages would break the install.
site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
"$python" - > "$site/machine.pth" <<'END'
import sys
for folder in sys.path:
    if folder.endswith("-packages"):
        print(f"import site; site.addsitedir({folder!r})")
END
