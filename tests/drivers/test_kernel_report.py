import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.compilers.base import SCRIPTS
from tests.support.compilers.loops import Loop, hot_loop
from tests.support.compilers.offline import Nvidia
from tests.support.control_flow import put

NESTED_LOOPS = """
.L_x_0:
    /*0000*/ FFMA R0, R1, R2, R0 ;
.L_x_1:
    /*0010*/ IDP.4A.S8.S8 R3, R4, R5, R3 ;
    /*0020*/ @P1 BRA `(.L_x_2) ;
.L_x_2:
    /*0030*/ @P0 BRA `(.L_x_1) ;
    /*0040*/ @P2 BRA `(.L_x_0) ;
    /*0050*/ FFMA R0, R1, R2, R0 ;
"""


def test_the_hot_loop_is_counted_without_what_surrounds_it():
    assert hot_loop(NESTED_LOOPS, Nvidia.syntax) == Loop(instructions=3, multiply_adds=4)
    assert hot_loop(NESTED_LOOPS.replace("IDP", "IMAD"), Nvidia.syntax) == Loop(2, 1)


@pytest.mark.drivers
def test_the_report_is_for_the_shapes_that_it_is_given(tmp_path):
    model = ModelBuilder()
    rows = model.input((1, 500), np.float32)
    model.output(put(model, "FULLY_CONNECTED", rows, np.ones((500, 500), "f4"), np.ones(500, "f4")))
    (path := tmp_path / "layer.tflite").write_bytes(model.build())

    def report(shape):
        command = [sys.executable, SCRIPTS / "kernel_report.py", path, "--shape", shape]
        return subprocess.run(command, capture_output=True, text=True)

    # The input, the weights and the output are of 1 MB each.
    printed = report("500,500").stdout
    assert re.search(r"move 3\.0 MB, 1\.0\d times the minimum", printed)
    assert 1 < float(printed.partition(" times the floor")[0].split()[-1]) < 2.5
    refused = report("missing=1,500")
    assert refused.returncode == 1 and "'missing' matches none of the inputs" in refused.stdout
