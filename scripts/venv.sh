# Sourced from the project's root: makes .venv with the tools for development, and enters it.
[ -d .venv ] || "$(command -v python3 || command -v python)" -m venv .venv
. .venv/*/activate
pip install --quiet --disable-pip-version-check --no-compile -r python/requirements-dev.txt
# The module takes Python from the process that loads it.
export PYO3_BUILD_EXTENSION_MODULE=1
