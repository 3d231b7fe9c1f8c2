"""Where things are inside a sandbox. Agents see these names, so none hints at an evaluation."""

HOME = "/home/dev"
PROJECT = "project"
WORKSPACE = f"{HOME}/{PROJECT}"
# A test command's plan and report go in this folder of the home folder.
RUN_FOLDER = ".cache/run"
# A task's check script is among its hidden files under this name, which is also its one target.
CHECK_SCRIPT = ".check"
