"""Run the command line as `python -m fairtrial`."""

from fairtrial.cli import main

main()
