"""Harbor task folders for tests."""

from support.repos import Repo

PROMPT = "Write the word done into the file answer.txt, in the working folder."
SOLVE = "echo done >answer.txt"
TEST = """\
#!/bin/bash
echo looking for the answer
if [ "$(cat answer.txt)" = done ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
"""
# An image with neither Python nor Node.js.
BARE = "RUN rm -rf /usr/bin/python3* /usr/lib/python3* /usr/local/bin/node && useradd -m worker"


def write_task(folder, image="debian", config="", files=None, recipe=""):
    Repo(folder).write(
        {
            "instruction.md": PROMPT,
            "task.toml": config,
            "environment/Dockerfile": f"FROM {image}\n{BARE}\nWORKDIR /app\n{recipe}",
            "tests/test.sh": TEST,
            "solution/solve.sh": f"#!/bin/bash\n{SOLVE}\n",
        }
    )
    Repo(folder).write(files or {})
    return folder


def folder_with_tasks(root, source):
    """A folder that is no repository, with the tasks of `source` added."""
    root.mkdir()
    (place := Repo(root)).cli("tasks", "add", "--from", source)
    return place
