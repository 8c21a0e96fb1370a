"""Compiles the message catalogues as a wheel is built, and the kernels, so that no fit waits for a
compiler."""

import os
import subprocess
import sys

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Compile(BuildHookInterface):
    def initialize(self, version, build_data):
        source = os.path.join(self.root, "src")
        command = [sys.executable, "-m", "lineal.kernels.machine.build"]
        subprocess.run(command, cwd=source, check=True)
        build_data["artifacts"].append("src/lineal/kernels/compiled/*.bin")
        catalogues = os.path.join(source, "lineal", "locale")
        command = [sys.executable, "-m", "babel.messages.frontend", "compile", "-D", "lineal"]
        subprocess.run([*command, "-d", catalogues], check=True)
        build_data["artifacts"].append("src/lineal/locale/**/*.mo")
        build_data["pure_python"] = False
        build_data["infer_tag"] = True
