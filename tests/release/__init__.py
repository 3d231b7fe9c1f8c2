"""Tests that hold fairtrial to the public surface of a release, while allowing additions.

They must pass unchanged when private modules move, so they import only `fairtrial` and
`fairtrial.plugins`, run the command as a subprocess, and pin no wording.

| module         | holds                                                        |
|----------------|--------------------------------------------------------------|
| `scenarios.py` | sessions at the command line, each played once in a test run |
| `project.py`   | the small repositories, agent and model that they use        |
| `surface.py`   | descriptions of flags, JSON keys, config keys and the API    |
| `record.py`    | the script that saves those descriptions under `recorded/`   |

A failure here means that users' scripts or stored data would break. Mend the code, not the record.
"""
