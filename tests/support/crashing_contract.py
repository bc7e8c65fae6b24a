"""A contract whose reader crashes or stalls on a module that says so."""

import os
import time

from support.toy_contract import Colours


class Crashing(Colours):
    def needs(self, binary):
        if b"crash" in binary.data:
            os._exit(9)
        if b"stall" in binary.data:
            time.sleep(600)
        return super().needs(binary)
