"""The type hints tell the truth."""

import subprocess
import sys


def test_the_stubs_match_the_module(tmp_path):
    arguments = [sys.executable, "-m", "mypy.stubtest", "lshdb._lshdb"]
    ran = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
