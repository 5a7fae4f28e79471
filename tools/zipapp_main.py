"""The zipapp's __main__.py. Any Python can parse it, so that an old one gets a sentence."""

import os
import sys
import zipimport

if tuple(sys.version_info) < (3, 9):
    sys.stderr.write("accel-doctor needs Python 3.9 or later. It examines older ones: --python.\n")
    sys.exit(2)

if not hasattr(zipimport.zipimporter, "exec_module"):
    # Python 3.9 loads from a zip by an older protocol, under which one probe's thread can be given
    # a module that another is still importing. These two methods select the newer protocol.
    for name, method in {
        "create_module": lambda self, spec: None,
        "exec_module": lambda self, module: eval(self.get_code(module.__name__), module.__dict__),
    }.items():
        setattr(zipimport.zipimporter, name, method)

sys.path[0] = os.path.abspath(sys.path[0])
__import__("zipapp_psutil").add_to_path(sys.path[0])
try:
    __import__("accel_doctor.__main__", fromlist=["main"]).main()
except ModuleNotFoundError as error:
    if error.name != "psutil":
        raise
    sys.stderr.write(
        "accel-doctor: none of the builds of psutil in this file loads here. "
        "Install psutil for this Python, or start the file with another one.\n"
    )
    sys.exit(2)
