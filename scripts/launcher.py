#!/usr/bin/env python
"""The wgnn command of a wheel. It becomes the native command in the package, without the cost of importing that."""

import os
import signal
import sys
from importlib.util import find_spec

package = find_spec("wgnn")
command = os.path.join(os.path.dirname(package.origin or "") if package else "", "bin", "wgnn")
if not (os.path.isabs(command) and os.path.exists(command)):
    sys.exit("wgnn: the Python package that holds this command is not installed from a wheel")
for inherited in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on.
    signal.signal(inherited, signal.SIG_DFL)
os.execv(command, ["wgnn", *sys.argv[1:]])
