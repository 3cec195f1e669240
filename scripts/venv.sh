# Sourced from the project's root: makes .venv with the tools for development, and enters it.
[ -d .venv ] || python3 -m venv .venv
. .venv/bin/activate
pip install --quiet --disable-pip-version-check -r python/requirements-dev.txt
# The module takes Python from the process that loads it.
export PYO3_BUILD_EXTENSION_MODULE=1
