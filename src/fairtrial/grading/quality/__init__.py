"""What a reviewer would notice in a trial, beside its grade. None of it uses a model."""
