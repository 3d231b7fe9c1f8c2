"""What another package needs in order to add a harness."""

from fairtrial.agents.base import INSTALLED, Brief, Harness, Launch, Package
from fairtrial.files.trees import File
from fairtrial.records.arm import Arm

__all__ = ["INSTALLED", "Arm", "Brief", "File", "Harness", "Launch", "Package"]
