"""Run one stage script in the working study, and print the files that it imported and opened as a line of JSON."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]
NO_FILE = "<unknown>"  # Python tries to open it for the text of a syntax error that a library provokes

os.environ["JOBLIB_MULTIPROCESSING"] = "0"
sys.path.insert(0, str(ROOT))
opened_paths = set()
sys.addaudithook(lambda event, args: event == "open" and not args[2] & os.O_ACCMODE and opened_paths.add(args[0]))
import_module(f"stages.{sys.argv[1]}").main(*sys.argv[2:])

modules = [module for name, module in sys.modules.items() if name.partition(".")[0] in ("veinid", "stages")]
files = {Path(path).resolve() for path in list(opened_paths) if isinstance(path, str | Path) and path != NO_FILE}
trace = {
    "code": [str(Path(module.__file__).relative_to(ROOT)) for module in modules],
    "files": [str(file.relative_to(Path.cwd())) for file in files if file.is_relative_to(Path.cwd())],
}
print(json.dumps(trace))
