#!/usr/bin/env python3
"""Write the project's whole patch to dist/patches/SUBDIR/patch_instructions.json.

This is `abipin patch generate`, from a fresh clone and with any python3. It takes the same options.
"""

import os
import sys
from pathlib import Path

run = str(Path(__file__).resolve().with_name("run"))
os.execv(run, [run, "patch", "generate", *sys.argv[1:]])
