"""Runs `abipin ARGUMENTS` as `splitting.py FILE ARGUMENTS`, and saves where its CPU time went.

FILE gets a JSON list of [command, seconds]: one for each child, with that child's own children, and
last abipin's process, whose command is empty.
"""

import json
import os
import resource
import sys
from pathlib import Path

commands, spent = {}, []


def waitpid(pid, options):
    ended, status, usage = os.wait4(pid, options)
    if ended:
        spent.append((commands.pop(ended, ["?"]), usage.ru_utime + usage.ru_stime))
    return ended, status


def main():
    file, leave = Path(sys.argv.pop(1)), os._exit
    os.waitpid = waitpid  # before subprocess is imported, which keeps a reference
    import subprocess

    from abipin import cli

    class Popen(subprocess.Popen):
        def __init__(self, words, **options):
            super().__init__(words, **options)
            commands[self.pid] = [str(word) for word in words]

    def save_and_leave(code):
        own = resource.getrusage(resource.RUSAGE_SELF)
        file.write_text(json.dumps([*spent, ([], own.ru_utime + own.ru_stime)]))
        sys.stdout.flush()
        leave(code)

    subprocess.Popen, os._exit, sys.exit = Popen, save_and_leave, save_and_leave
    cli.main()


if __name__ == "__main__":
    main()
