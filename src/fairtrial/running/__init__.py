"""The engine that runs trials. A run starts in execute.py, and one trial is trial.py."""
