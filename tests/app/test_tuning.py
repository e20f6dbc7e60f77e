import os
import subprocess
import sys

SCRIPT = """
from threadpoolctl import threadpool_info
from samehand.cli import main
main(["scan", "--help"], standalone_mode=False)
import numpy
print({one["num_threads"] for one in threadpool_info()})
"""


def test_a_command_is_tuned_before_numpy_loads():
    untuned = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=untuned, text=True)
    assert output.splitlines()[-1] == "{1}"
