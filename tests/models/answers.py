"""Runs applications.py in a process of its own."""

import os
import sys

import applications
import numpy as np
from pages import output_of

# Whatever an application needs is downloaded for it.
OFFLINE = {"HF_HUB_OFFLINE": "1", "ORT_DISABLE_TELEMETRY": "1"}


def answers(runtime, application, folder, *arguments):
    output = folder / f"{runtime}.npz"
    command = [sys.executable, applications.__file__, runtime, application, output, *arguments]
    output_of(*command, env=os.environ | OFFLINE)
    return dict(np.load(output))
